/* An export's stream, into files in a spool folder. */
#include "box/api/client.h"
#include "box/tree/tree.h"
#include "sdk/core/file.h"

#include <cubby/encoding.h>
#include <fcntl.h>

#define MEASURE_EVERY_BYTES ((int64_t)8 << 20)

typedef struct spooled {
    char name[33];
    int fd;
    int64_t size;
} spooled;

typedef struct spool {
    client_spool given;
    cubby_wait wait;
    int64_t unmeasured_bytes;
    spooled files[TRANSFER_MAX_CALL_FILES];
    size_t count;
    bool kept;
} spool;

static void spool_clear(spool *spool) {
    for (size_t i = 0; i < spool->count; i++) {
        cubby_fd_clear(&spool->files[i].fd);
        if (!spool->kept) {
            unlinkat(spool->given.folder_fd, spool->files[i].name, 0);
        }
    }
}

static int fail_mismatch(cubby_error *error) {
    return cubby_fail(error, CUBBY_REMOTE, "the box service sent other bytes than it listed");
}

/* Makes the files up to the one at `index`. */
static int spool_reach(spool *spool, size_t index, cubby_error *error) {
    if (index >= TRANSFER_MAX_CALL_FILES) {
        return fail_mismatch(error);
    }
    for (; spool->count <= index; spool->count++) {
        spooled *file = &spool->files[spool->count];
        cubby_random_hex(file->name, sizeof file->name);
        file->fd = openat(spool->given.folder_fd, file->name,
                          O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (file->fd < 0) {
            return cubby_fail_errno(error, "cannot make a file in the spool");
        }
    }
    return 0;
}

/* The disk is asked, since only it knows what other exports and other processes have on its way. */
static int spool_check_room(spool *spool, size_t more_bytes, cubby_error *error) {
    spool->unmeasured_bytes += (int64_t)more_bytes;
    if (spool->unmeasured_bytes < MEASURE_EVERY_BYTES) {
        return 0;
    }
    spool->unmeasured_bytes = 0;
    tree_size held;
    CUBBY_TRY(tree_measure(spool->given.root_fd, spool->wait, &held, error));
    if (held.bytes <= spool->given.max_bytes) {
        return 0;
    }
    return cubby_fail(
        error, CUBBY_LIMIT,
        "Nothing was exported, and the files are still in the box: over %lld bytes "
        "would wait to be delivered to all chats (--max-spool). Export less, or again "
        "when the earlier files have arrived",
        (long long)spool->given.max_bytes);
}

static int spool_item(void *user, const cubby_value *item, cubby_error *error) {
    spool *spool = user;
    size_t index = (size_t)cubby_get_int(item, "index", -1);
    CUBBY_TRY(spool_reach(spool, index, error));
    spooled *file = &spool->files[index];
    cubby_text bytes = cubby_get_text(item, "bytes");
    file->size += (int64_t)bytes.size;
    if (file->size > spool->given.max_file_bytes) {
        return fail_mismatch(error);
    }
    CUBBY_TRY(spool_check_room(spool, bytes.size, error));
    return fd_write_all(file->fd, bytes, cubby_wait_forever(), "the spool", error);
}

static int spool_finish(spool *spool, const cubby_value *listed, cubby_value **result,
                        cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *files = cubby_array();
    for (size_t i = 0; i < cubby_count(listed); i++) {
        CUBBY_TRY(spool_reach(spool, i, error));
        const spooled *file = &spool->files[i];
        if (file->size != cubby_get_int(cubby_at(listed, i), "size", -1)) {
            return fail_mismatch(error);
        }
        if (fsync(file->fd) < 0) {
            return cubby_fail_errno(error, "cannot sync the spool");
        }
        cubby_value *record = cubby_value_copy(cubby_at(listed, i));
        cubby_object_set_take(record, "spool", cubby_string(file->name));
        cubby_array_push_take(files, record);
    }
    if (spool->count != cubby_count(listed)) {
        return fail_mismatch(error);
    }
    if (fsync(spool->given.folder_fd) < 0) {
        return cubby_fail_errno(error, "cannot sync the spool");
    }
    *result = CUBBY_OBJECT_OF({"files", CUBBY_MOVE(files)});
    spool->kept = true;
    return 0;
}

int client_export(client *client, const char *box_id, const cubby_value *paths, client_spool given,
                  cubby_wait wait, cubby_value **result, cubby_error *error) {
    CUBBY_CLEANUP(spool_clear) spool spool = {given, wait};
    CUBBY_AUTO_VALUE cubby_value *data =
        CUBBY_OBJECT_OF({"box", cubby_string(box_id)}, {"paths", cubby_value_ref(paths)},
                        {"max_file_bytes", cubby_int(given.max_file_bytes)});
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(client_stream(client, "export", data, spool_item, &spool, wait, &reply, error));
    if (cubby_get(reply, "over_limit")) {
        *result = cubby_value_ref(cubby_get(reply, "over_limit"));
        return cubby_fail(error, CUBBY_LIMIT, "%s", cubby_get_string(reply, "message", ""));
    }
    if (cubby_count(cubby_get(reply, "files")) != cubby_count(paths)) {
        return fail_mismatch(error);
    }
    return spool_finish(&spool, cubby_get(reply, "files"), result, error);
}
