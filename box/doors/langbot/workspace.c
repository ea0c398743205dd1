/* Private and mounted workspaces, and what each needs before and after a command. */
#include "box/doors/langbot/workspace.h"

#include "box/doors/langbot/chats.h"
#include "box/doors/langbot/drafts.h"
#include "box/doors/langbot/listing.h"
#include "box/tree/share.h"

#include <cubby/log.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define SEAL_NAME ".not-a-skill"

enum {
    WITHDRAW_TIMEOUT_MS = 5000,
};

/* What chats put in their tenant's folder, and other leases must not see. */
static const char *const covered[] = {INBOX_FOLDER, DRAFTS_FOLDER, NULL};
#define COVERED_COUNT (CUBBY_COUNT(covered) - 1)

struct workspace {
    const workspace_context *context;
    const char *tenant_name;
    const char *host_path; /* NULL if there is none, or LangBot is on another machine. */
    const char *mount_path;
    bool writable, is_private, covers;

    pthread_mutex_t mutex;
    bool mounted;
    int held_fds[1 + COVERED_COUNT]; /* The mounted folder, and those that are covered in it. */
    bool named_runs;
    cubby_value *copied_drafts;
};

static int open_host(const workspace *space, int *fd, cubby_error *error) {
    return roots_open_folder(space->context->roots, space->tenant_name, space->host_path, true, fd,
                             error);
}

int workspace_open(const workspace_context *context, const char *tenant_name,
                   const char *session_id, const cubby_value *settings, workspace **opened,
                   cubby_error *error) {
    CUBBY_AUTO_FREE workspace *space = malloc(sizeof *space);
    if (!space) {
        return cubby_fail_memory(error);
    }
    cubby_text mode = cubby_get_text(settings, "host_path_mode");
    *space = (workspace){
        .context = context,
        .tenant_name = tenant_name,
        .host_path =
            cubby_text_equals(mode, "none") ? NULL : cubby_get_string(settings, "host_path", NULL),
        .mount_path = cubby_get_string(settings, "mount_path", WIRE_WORKSPACE),
        .writable = !cubby_text_equals(mode, "ro"),
    };
    bool is_tenants = space->host_path && roots_is_tenant_folder(space->host_path, tenant_name);
    CUBBY_AUTO_CLOSE int host = -1;
    int result = space->host_path ? open_host(space, &host, error) : 0;
    if (result == CUBBY_NOT_FOUND && is_tenants) {
        space->host_path = NULL; /* LangBot then sends its files through commands. */
    } else if (result < 0) {
        return result;
    }
    bool is_chat = chat_has_session(session_id);
    space->is_private = !space->host_path || (is_chat && !context->shared);
    space->covers = !space->is_private && is_tenants && !context->shared;
    memset(space->held_fds, -1, sizeof space->held_fds);
    space->copied_drafts = cubby_object();
    pthread_mutex_init(&space->mutex, NULL);
    *opened = CUBBY_MOVE(space);
    return 0;
}

static void release_folders(workspace *space) {
    for (size_t i = 0; i < CUBBY_COUNT(space->held_fds); i++) {
        cubby_fd_clear(&space->held_fds[i]);
    }
}

void workspace_close(workspace *space) {
    if (!space) {
        return;
    }
    CUBBY_AUTO_CLOSE int host = -1;
    cubby_error error;
    if (cubby_count(space->copied_drafts) > 0 && open_host(space, &host, &error) == 0) {
        drafts_withdraw(host, space->copied_drafts, cubby_wait_for(WITHDRAW_TIMEOUT_MS));
    }
    release_folders(space);
    cubby_value_free(space->copied_drafts);
    pthread_mutex_destroy(&space->mutex);
    free(space);
}

bool workspace_covers_inbox(const workspace *space) {
    return space->covers;
}

bool workspace_is_private(const workspace *space) {
    return space->is_private;
}

static bool is_same_file(int left_fd, int right_fd) {
    struct stat left, right;
    return fstat(left_fd, &left) == 0 && fstat(right_fd, &right) == 0 &&
           left.st_dev == right.st_dev && left.st_ino == right.st_ino;
}

/* Whether the box's mounts still stand on the folders that the host has now. */
static bool mounts_stand(const workspace *space, int host_fd) {
    bool stand = space->mounted && is_same_file(space->held_fds[0], host_fd);
    for (size_t i = 0; stand && space->covers && i < COVERED_COUNT; i++) {
        CUBBY_AUTO_CLOSE int now = listing_open(host_fd, covered[i]);
        stand = is_same_file(space->held_fds[1 + i], now);
    }
    return stand;
}

static int mount_host_take(workspace *space, box *home, int host_fd, cubby_wait wait,
                           cubby_error *error) {
    space->mounted = false;
    release_folders(space);
    space->held_fds[0] = host_fd;
    box_mount mounts[1 + COVERED_COUNT] = {{host_fd, space->mount_path, space->writable}};
    char paths[COVERED_COUNT][PATH_MAX + NAME_MAX];
    size_t count = 1;
    for (size_t i = 0; space->covers && i < COVERED_COUNT; i++) {
        space->held_fds[count] = roots_make_folder(host_fd, covered[i], 0700);
        if (space->held_fds[count] < 0) {
            return cubby_fail_errno(error, "cannot hide %s/%s", space->host_path, covered[i]);
        }
        snprintf(paths[i], sizeof paths[i], "%s/%s", space->mount_path, covered[i]);
        mounts[count++] = (box_mount){.fd = -1, .path = paths[i]};
    }
    CUBBY_TRY(box_set_mounts(home, mounts, count, error));
    CUBBY_TRY(box_stop(home, wait, error));
    space->mounted = true;
    return 0;
}

static int share(const box *home, int fd, bool writable, const char *const *skipped,
                 cubby_wait wait, cubby_error *error) {
    tree_sharing sharing = {.writable = writable, .skipped = skipped};
    engine_box_user(box_engine(home), &sharing.uid, &sharing.gid);
    return tree_share(fd, &sharing, wait, error);
}

static int prepare_mounted(workspace *space, box *home, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_CLOSE int host = -1;
    CUBBY_TRY(open_host(space, &host, error));
    if (space->context->shared && roots_is_tenant_folder(space->host_path, space->tenant_name)) {
        /* If the box made it, LangBot might not be able to write in it. */
        CUBBY_AUTO_CLOSE int made = roots_make_folder(host, INBOX_FOLDER, 0700);
    }
    CUBBY_TRY(share(home, host, space->writable, space->covers ? covered : NULL, wait, error));
    return mounts_stand(space, host)
               ? 0
               : mount_host_take(space, home, cubby_fd_move(&host), wait, error);
}

static int mount_private(workspace *space, box *home, cubby_error *error) {
    CUBBY_AUTO_CLOSE int own = -1;
    CUBBY_TRY(box_workspace_open(home, &own, error));
    box_mount mounts[] = {{own, WIRE_WORKSPACE, space->writable},
                          {own, space->mount_path, space->writable}};
    size_t count = strcmp(space->mount_path, WIRE_WORKSPACE) != 0 ? 2 : space->writable ? 0 : 1;
    CUBBY_TRY(box_set_mounts(home, mounts, count, error));
    space->mounted = true;
    return 0;
}

/* LangBot's register_skill copies whatever folder a chat names, unless there is a link in it. So a
 * link keeps a chat from publishing the folders that hold what others have sent or drafted. */
static int open_host_sealed(const workspace *space, int *fd, cubby_error *error) {
    CUBBY_TRY(open_host(space, fd, error));
    for (size_t i = 0; i < COVERED_COUNT; i++) {
        CUBBY_AUTO_CLOSE int folder = roots_make_folder(*fd, covered[i], 0700);
        if (folder < 0 || (symlinkat("nothing", folder, SEAL_NAME) < 0 && errno != EEXIST)) {
            return cubby_fail_errno(error,
                                    "run `cubby serve` as LangBot's user, or as root: it cannot "
                                    "write in %s/%s",
                                    space->host_path, covered[i]);
        }
    }
    return 0;
}

int workspace_expect_imports(const workspace *space, cubby_error *error) {
    CUBBY_AUTO_CLOSE int host = -1;
    return space->is_private && space->host_path ? open_host_sealed(space, &host, error) : 0;
}

static int claim(workspace *space, box *home, cubby_text words, cubby_wait wait,
                 cubby_error *error) {
    inbox *imports = space->context->inbox;
    if (!space->is_private || !space->host_path) {
        return 0;
    }
    space->named_runs |= inbox_note_runs(imports, home, words);
    if (!space->named_runs) {
        return 0;
    }
    CUBBY_AUTO_CLOSE int host = -1;
    CUBBY_TRY(open_host_sealed(space, &host, error));
    return inbox_claim(imports, space->tenant_name, host, home, words, wait, error);
}

int workspace_claim(workspace *space, box *home, cubby_text words, cubby_wait wait,
                    cubby_error *error) {
    CUBBY_LOCK(&space->mutex);
    return claim(space, home, words, wait, error);
}

int workspace_prepare(workspace *space, box *home, cubby_text words, cubby_buffer *notes,
                      cubby_wait wait, cubby_error *error) {
    CUBBY_LOCK(&space->mutex);
    if (!space->is_private) {
        return prepare_mounted(space, home, wait, error);
    }
    if (!space->mounted) {
        CUBBY_TRY(mount_private(space, home, error));
    }
    if (claim(space, home, words, wait, error) < 0) {
        cubby_buffer_printf(notes, "\ncubby: %s", error->message);
    }
    return 0;
}

int workspace_show_draft(workspace *space, box *home, const char *path, cubby_wait wait,
                         cubby_value **shown, cubby_error *error) {
    CUBBY_LOCK(&space->mutex);
    if (!space->is_private) {
        return 0;
    }
    if (!space->host_path) {
        return cubby_fail(error, CUBBY_DENIED,
                          "no skill can be registered, since LangBot shares no folder with `cubby "
                          "serve`");
    }
    CUBBY_AUTO_CLOSE int host = -1;
    CUBBY_TRY(open_host_sealed(space, &host, error));
    return drafts_show(home, host, path, space->copied_drafts, wait, shown, error);
}

void mount_list_clear(mount_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        cubby_fd_clear(&list->mounts[i].fd);
    }
    free(list->mounts);
    *list = (mount_list){0};
}

int workspace_open_mounts(const workspace *space, const box *home, const cubby_value *asked,
                          mount_list *list, cubby_wait wait, cubby_error *error) {
    size_t count = cubby_count(asked);
    if (count > 0 && !(list->mounts = calloc(count, sizeof *list->mounts))) {
        return cubby_fail_memory(error);
    }
    for (size_t i = 0; i < count; i++) {
        const cubby_value *entry = cubby_at(asked, i);
        const char *path = cubby_get_string(entry, "host_path", "");
        if (!space->context->shared && roots_is_tenant_folder(path, space->tenant_name)) {
            return cubby_fail(error, CUBBY_DENIED, "cannot mount %s: it holds chats' attachments",
                              path);
        }
        box_mount *mount = &list->mounts[list->count++];
        *mount = (box_mount){.fd = -1,
                             .path = cubby_get_string(entry, "mount_path", ""),
                             .writable = cubby_text_equals(cubby_get_text(entry, "mode"), "rw")};
        CUBBY_TRY(roots_open_folder(space->context->roots, space->tenant_name, path, false,
                                    &mount->fd, error));
        CUBBY_TRY(share(home, mount->fd, mount->writable, NULL, wait, error));
    }
    return 0;
}

void workspace_hold_inboxes(const workspace_context *context, cubby_wait wait) {
    CUBBY_AUTO_VALUE cubby_value *folders = roots_tenant_folders(context->roots);
    for (size_t i = 0; !context->shared && i < cubby_count(folders); i++) {
        const char *path = cubby_key_at(folders, i).data;
        const char *tenant_name = cubby_as_string(cubby_at(folders, i), "");
        CUBBY_AUTO_CLOSE int host = -1;
        cubby_error error;
        if (roots_open_folder(context->roots, tenant_name, path, false, &host, &error) == 0 &&
            inbox_hold(context->inbox, tenant_name, host, wait, &error) < 0) {
            cubby_log(CUBBY_LOG_WARNING, "cannot keep all the unclaimed attachments in %s: %s",
                      path, error.message);
        }
    }
}

void workspace_sweep_drafts(const workspace_context *context) {
    CUBBY_AUTO_VALUE cubby_value *folders = roots_tenant_folders(context->roots);
    cubby_wait wait = cubby_wait_for(WITHDRAW_TIMEOUT_MS);
    for (size_t i = 0; i < cubby_count(folders); i++) {
        CUBBY_AUTO_CLOSE int host = -1;
        cubby_error error;
        if (roots_open_folder(context->roots, cubby_as_string(cubby_at(folders, i), ""),
                              cubby_key_at(folders, i).data, false, &host, &error) == 0) {
            drafts_sweep(host, wait);
        }
    }
}
