/* Who owns which run, and the moves from LangBot's inbox to a workspace. */
#include "box/doors/langbot/inbox.h"

#include "box/doors/langbot/listing.h"
#include "box/tree/walk.h"
#include "sdk/core/file.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define HELD_FOLDER "langbot-held"
#define RUN_ID_BYTES (CUBBY_UUID_SIZE - 1)

enum {
    MAX_NOTED_AT_ONCE = 32, /* A command full of ids must not push the real ones out. */
    OWNERS_PER_AGE = 8192,
    HOLD_SECONDS = 7 * 24 * 60 * 60,
};

struct inbox {
    engine *engine;
    bool replicated;
    pthread_mutex_t owners_mutex;
    cubby_value *owners, *older_owners; /* {run id: box id} */
    pthread_mutex_t hold_mutex;
};

inbox *inbox_new(engine *boxes, bool replicated) {
    inbox *imports = malloc(sizeof *imports);
    if (imports) {
        *imports = (inbox){.engine = boxes, .replicated = replicated, .owners = cubby_object()};
        pthread_mutex_init(&imports->owners_mutex, NULL);
        pthread_mutex_init(&imports->hold_mutex, NULL);
    }
    return imports;
}

void inbox_free(inbox *imports) {
    if (imports) {
        cubby_value_free(imports->owners);
        cubby_value_free(imports->older_owners);
        pthread_mutex_destroy(&imports->owners_mutex);
        pthread_mutex_destroy(&imports->hold_mutex);
        free(imports);
    }
}

static bool starts_with_run_id(cubby_text text) {
    static const char shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    for (size_t i = 0; i < RUN_ID_BYTES; i++) {
        int next = i < text.size ? (unsigned char)text.data[i] : 0;
        bool is_digit = (next >= '0' && next <= '9') || (next >= 'a' && next <= 'f');
        if (shape[i] == '-' ? next != '-' : !is_digit) {
            return false;
        }
    }
    return true;
}

/* Takes `text` up to the end of its next run id, and gives that id; or empty text. */
static cubby_text next_run_id(cubby_text *text) {
    while (text->size >= RUN_ID_BYTES) {
        cubby_text id = {text->data, RUN_ID_BYTES};
        size_t step = starts_with_run_id(id) ? RUN_ID_BYTES : 1;
        *text = (cubby_text){text->data + step, text->size - step};
        if (step > 1) {
            return id;
        }
    }
    return cubby_text_of("");
}

/* Whether the run is the box's. With `take`, an ownerless one becomes so. */
static bool owns(inbox *imports, const box *home, cubby_text run_id, bool take) {
    CUBBY_LOCK(&imports->owners_mutex);
    const cubby_value *owner = cubby_get_text_key(imports->owners, run_id);
    owner = owner ? owner : cubby_get_text_key(imports->older_owners, run_id);
    if (owner || !take) {
        return cubby_text_equals(cubby_as_text(owner), box_id(home));
    }
    if (cubby_count(imports->owners) >= OWNERS_PER_AGE) {
        cubby_value_free(imports->older_owners);
        imports->older_owners = imports->owners;
        imports->owners = cubby_object();
    }
    cubby_object_set_text_take(imports->owners, run_id, cubby_string(box_id(home)));
    return true;
}

bool inbox_note_runs(inbox *imports, const box *home, cubby_text text) {
    size_t count = 0;
    for (cubby_text id; count < MAX_NOTED_AT_ONCE && (id = next_run_id(&text)).size > 0; count++) {
        owns(imports, home, id, true);
    }
    return count > 0;
}

/* A read lease is refused while anyone has the file open to write. */
static bool is_being_written(int folder_fd, const char *name) {
    struct stat status;
    if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode)) {
        return false;
    }
    CUBBY_AUTO_CLOSE int fd =
        openat(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    /* Breaking a lease raises a signal: pick one that is ignored. */
    return fd >= 0 && fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 &&
           errno == EAGAIN;
}

/* A parallel command of the same run may come while LangBot is still writing. */
static bool is_complete(int inbox_fd, const char *name) {
    CUBBY_AUTO_CLOSE int fd = listing_open(inbox_fd, name);
    CUBBY_AUTO_VALUE cubby_value *files = listing_read(fd);
    for (size_t i = 0; i < cubby_count(files); i++) {
        if (is_being_written(fd, cubby_as_text(cubby_at(files, i)).data)) {
            return false;
        }
    }
    return cubby_count(files) > 0;
}

/* Gives the box the ownerless runs that `text` names and that have something waiting. */
static void take_waiting_runs(inbox *imports, const box *home, const cubby_value *names,
                              cubby_text text) {
    CUBBY_AUTO_VALUE cubby_value *waiting = cubby_object();
    for (size_t i = 0; i < cubby_count(names); i++) {
        cubby_text name = cubby_as_text(cubby_at(names, i));
        if (starts_with_run_id(name)) {
            cubby_object_set_text_take(waiting, (cubby_text){name.data, RUN_ID_BYTES}, NULL);
        }
    }
    for (cubby_text id; cubby_count(waiting) > 0 && (id = next_run_id(&text)).size > 0;) {
        if (cubby_get_text_key(waiting, id)) {
            owns(imports, home, id, true);
        }
    }
}

static int move_to_workspace(int from_fd, const char *name, bool is_copy, box *home,
                             cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_CLOSE int workspace = -1;
    CUBBY_TRY(box_workspace_open(home, &workspace, error));
    tree_target target = {.folder_fd = workspace};
    engine_box_user(box_engine(home), &target.uid, &target.gid);
    char path[sizeof INBOX_FOLDER + NAME_MAX + 1];
    snprintf(path, sizeof path, INBOX_FOLDER "/%s", name);
    int result = tree_move(from_fd, name, &target, path, wait, error);
    if (result == CUBBY_EXISTS && is_copy) {
        return tree_remove(from_fd, name, wait, error); /* The original came first. */
    }
    return result < 0
               ? cubby_error_prefix(error, "the attachment /workspace/%s has not arrived", path)
               : 0;
}

/* One attachment that cannot move does not keep the others back. */
static int claim_from(inbox *imports, int folder_fd, bool has_copies, box *home, cubby_text text,
                      cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *names = listing_read(folder_fd);
    take_waiting_runs(imports, home, names, text);
    int result = 0;
    for (size_t i = 0; i < cubby_count(names); i++) {
        cubby_text name = cubby_as_text(cubby_at(names, i));
        cubby_error failure;
        if (starts_with_run_id(name) &&
            owns(imports, home, (cubby_text){name.data, RUN_ID_BYTES}, false) &&
            is_complete(folder_fd, name.data) &&
            move_to_workspace(folder_fd, name.data, has_copies, home, wait, &failure) < 0) {
            result = cubby_fail(error, failure.code, "%s", failure.message);
        }
    }
    return result;
}

int inbox_claim(inbox *imports, const char *tenant_name, int host_fd, box *home, cubby_text text,
                cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_CLOSE int fresh = listing_open(host_fd, INBOX_FOLDER);
    int result = claim_from(imports, fresh, false, home, text, wait, error);
    CUBBY_AUTO_CLOSE int all_held = listing_open(engine_state_fd(imports->engine), HELD_FOLDER);
    CUBBY_AUTO_CLOSE int held = listing_open(all_held, tenant_name);
    CUBBY_TRY(claim_from(imports, held, imports->replicated, home, text, wait, error));
    return result;
}

static void drop_expired(int held_fd, cubby_wait wait) {
    CUBBY_AUTO_VALUE cubby_value *names = listing_read(held_fd);
    for (size_t i = 0; i < cubby_count(names); i++) {
        const char *name = cubby_as_text(cubby_at(names, i)).data;
        struct stat status;
        if (fstatat(held_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_mtime < time(NULL) - HOLD_SECONDS) {
            tree_remove(held_fd, name, wait, NULL);
        }
    }
}

int inbox_hold(inbox *imports, const char *tenant_name, int host_fd, cubby_wait wait,
               cubby_error *error) {
    CUBBY_LOCK(&imports->hold_mutex);
    char path[sizeof HELD_FOLDER + NAME_MAX + 1];
    snprintf(path, sizeof path, HELD_FOLDER "/%s", tenant_name);
    CUBBY_AUTO_CLOSE int held = -1;
    CUBBY_TRY(folder_open_made(engine_state_fd(imports->engine), path, 0700, &held, error));
    tree_target target = {.folder_fd = held,
                          .uid = geteuid(),
                          .gid = getegid(),
                          .keeps_original = imports->replicated};
    CUBBY_AUTO_CLOSE int fresh = listing_open(host_fd, INBOX_FOLDER);
    CUBBY_AUTO_VALUE cubby_value *names = listing_read(fresh);
    int result = 0;
    for (size_t i = 0; i < cubby_count(names); i++) {
        cubby_text name = cubby_as_text(cubby_at(names, i));
        if (starts_with_run_id(name) && is_complete(fresh, name.data) &&
            faccessat(held, name.data, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
            tree_move(fresh, name.data, &target, name.data, wait, error) < 0) {
            result = error->code;
        }
    }
    drop_expired(held, wait);
    return result;
}
