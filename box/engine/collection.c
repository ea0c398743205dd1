/* Items in a collection. Whoever uses or makes one holds a lock on its folder. */
#include "box/engine/collection.h"

#include "box/tree/tree.h"
#include "sdk/core/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define RECORD "record.json"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static int is_item(const struct dirent *entry) {
    return entry->d_name[0] != '.' && strlen(entry->d_name) == CUBBY_UUID_SIZE - 1;
}

static int is_draft(const struct dirent *entry) {
    return entry->d_name[0] == '.' && strlen(entry->d_name) == CUBBY_UUID_SIZE;
}

static cubby_value *names_in(int state_fd, const char *collection,
                             int (*wanted)(const struct dirent *)) {
    struct dirent **entries = NULL;
    int count = scandirat(state_fd, collection, &entries, wanted, NULL);
    cubby_value *names = count >= 0 || errno == ENOENT ? cubby_array() : NULL;
    for (int i = 0; i < count; i++) {
        cubby_array_push_take(names, cubby_string_printf("%s/%s", collection, entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return names;
}

static int record_read(int state_fd, const char *item, cubby_value **record, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/" RECORD, item);
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(file_read(state_fd, cubby_as_text(path).data, &text, error));
    if (cubby_json_parse(cubby_buffer_text(&text), record, NULL) < 0 ||
        cubby_get_int(*record, "format", 0) != COLLECTION_FORMAT) {
        return cubby_fail(error, CUBBY_UNAVAILABLE,
                          "%s in the state folder is damaged, or from a newer Cubby",
                          cubby_as_text(path).data);
    }
    return 0;
}

int collection_list(int state_fd, const char *collection, cubby_value **records,
                    cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *items = names_in(state_fd, collection, is_item);
    if (items == NULL) {
        return cubby_fail_errno(error, "cannot read %s in the state folder", collection);
    }
    CUBBY_AUTO_VALUE cubby_value *found = cubby_array();
    for (size_t i = 0; i < cubby_count(items); i++) {
        CUBBY_AUTO_VALUE cubby_value *record = NULL;
        int result = record_read(state_fd, cubby_as_text(cubby_at(items, i)).data, &record, error);
        if (result == CUBBY_NOT_FOUND) {
            continue; /* It was removed just now. */
        }
        CUBBY_TRY(result);
        int64_t made_ms = cubby_get_int(record, "created_at_ms", 0);
        size_t at = 0;
        while (cubby_get_int(cubby_at(found, at), "created_at_ms", -1) > made_ms) {
            at++;
        }
        cubby_array_insert_take(found, at, CUBBY_MOVE(record));
    }
    *records = CUBBY_MOVE(found);
    return 0;
}

/* The path is looked at again once the lock is held, since the item may have gone in between. */
static int locked_open(int state_fd, const char *path, int how, int *fd, cubby_error *error) {
    CUBBY_AUTO_CLOSE int opened = openat(state_fd, path, FOLDER_FLAGS);
    if (opened >= 0 && flock(opened, how | LOCK_NB) < 0) {
        return cubby_fail(error, CUBBY_BUSY, "%s is in use; try again in a moment", path);
    }
    if (opened < 0 || faccessat(state_fd, path, F_OK, 0) < 0) {
        return cubby_fail_errno(error, "cannot open %s", path);
    }
    *fd = cubby_fd_move(&opened);
    return 0;
}

int collection_item_open(int state_fd, const char *collection, const char *id, int *fd,
                         cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/%s", collection, id);
    return locked_open(state_fd, cubby_as_text(path).data, LOCK_SH, fd, error);
}

int collection_record_write(int item_fd, const cubby_value *record, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(cubby_json_write(&text, record, error));
    return file_replace(item_fd, RECORD, cubby_buffer_text(&text), 0600, error);
}

int collection_remove(int state_fd, const char *collection, const char *id, cubby_error *error) {
    AUTO_COLLECTION_DRAFT collection_draft gone = COLLECTION_DRAFT_INIT;
    gone.collection_fd = openat(state_fd, collection, FOLDER_FLAGS);
    CUBBY_TRY(locked_open(gone.collection_fd, id, LOCK_EX, &gone.fd, error));
    (void)snprintf(gone.name, sizeof gone.name, ".%s", id);
    if (renameat(gone.collection_fd, id, gone.collection_fd, gone.name) < 0 ||
        fsync(gone.collection_fd) < 0) {
        return cubby_fail_errno(error, "cannot remove %s/%s", collection, id);
    }
    return 0;
}

void collection_tidy(int state_fd, const char *collection, cubby_wait wait) {
    CUBBY_AUTO_CLOSE int collection_fd = openat(state_fd, collection, FOLDER_FLAGS);
    /* A draft is made and locked under the collection's own lock. */
    if (collection_fd < 0 || flock(collection_fd, LOCK_EX | LOCK_NB) < 0) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *drafts = names_in(state_fd, collection, is_draft);
    flock(collection_fd, LOCK_UN);
    for (size_t i = 0; i < cubby_count(drafts); i++) {
        const char *name = cubby_as_text(cubby_at(drafts, i)).data + strlen(collection) + 1;
        CUBBY_AUTO_CLOSE int fd = -1;
        if (locked_open(collection_fd, name, LOCK_EX, &fd, NULL) == 0) {
            tree_remove(collection_fd, name, wait, NULL);
        }
    }
}

void collection_draft_clear(collection_draft *draft) {
    if (draft->name[0] != '\0') {
        tree_remove(draft->collection_fd, draft->name, cubby_wait_forever(), NULL);
    }
    cubby_fd_clear(&draft->fd);
    cubby_fd_clear(&draft->collection_fd);
}

int collection_draft_open(int state_fd, const char *collection, const char *inner,
                          const account *owner, collection_draft *draft, int *inner_fd,
                          cubby_error *error) {
    CUBBY_TRY(folder_open_made(state_fd, collection, 0700, &draft->collection_fd, error));
    draft->name[0] = '.';
    cubby_random_uuid(draft->name + 1);
    flock(draft->collection_fd, LOCK_SH);
    CUBBY_TRY(folder_open_made(draft->collection_fd, draft->name, 0700, &draft->fd, error));
    flock(draft->fd, LOCK_EX);
    flock(draft->collection_fd, LOCK_UN);
    CUBBY_TRY(folder_open_made(draft->fd, inner, 0700, inner_fd, error));
    return fchown(*inner_fd, owner->uid, owner->gid) < 0
               ? cubby_fail_errno(error, "cannot give a new folder in %s to the boxes' user",
                                  collection)
               : 0;
}

int collection_draft_publish(collection_draft *draft, cubby_value *record, cubby_error *error) {
    const char *id = draft->name + 1;
    cubby_object_set_take(record, "format", cubby_int(COLLECTION_FORMAT));
    cubby_object_set_take(record, "id", cubby_string(id));
    cubby_object_set_take(record, "created_at_ms", cubby_int(cubby_epoch_ms()));
    CUBBY_TRY(collection_record_write(draft->fd, record, error));
    flock(draft->fd, LOCK_SH);
    if (syncfs(draft->fd) < 0 ||
        renameat(draft->collection_fd, draft->name, draft->collection_fd, id) < 0 ||
        fsync(draft->collection_fd) < 0) {
        return cubby_fail_errno(error, "cannot store the files");
    }
    return 0;
}
