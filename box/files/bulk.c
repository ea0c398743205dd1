/* Bulk transfers, in which bytes travel bare and nobody waits for a reply to each chunk. The
 * framing is in box/init/files/wire.h. */
#include "box/files/link.h"
#include "box/init/files/wire.h"

#include <sys/param.h>

/* Gives the size of the next run, which may not be longer than what is `left`. */
static int run_receive(files *files, char *bytes, int64_t left, cubby_wait wait,
                       cubby_error *error) {
    uint32_t size = 0;
    int result = file_wire_fill(files->fd, (char *)&size, sizeof size, wait, error);
    if (result == 0 && size > MIN(left, FILE_WIRE_RUN_BYTES)) {
        return files_distrust(files, error);
    }
    result = result < 0 ? result : file_wire_fill(files->fd, bytes, size, wait, error);
    return result < 0 ? files_fail_broken(files, result, wait, error) : (int)size;
}

int files_bulk_out(files *files, int64_t offset, int64_t length, files_sink *sink, void *user,
                   cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_FREE char *bytes = malloc(FILE_WIRE_RUN_BYTES);
    if (!bytes) {
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(files_tell_take(
        files, "bulk_out", NULL,
        CUBBY_OBJECT_OF({"offset", cubby_int(offset)}, {"length", cubby_int(length)}), wait,
        error));
    for (int size; (size = run_receive(files, bytes, length, wait, error)) != 0; length -= size) {
        int result = size < 0 ? size : sink(user, (cubby_text){bytes, (size_t)size}, error);
        if (result < 0) {
            cubby_fd_clear(&files->fd);
            return result;
        }
    }
    return files_hear(files, wait, NULL, error);
}

int files_bulk_in_begin(files *files, cubby_wait wait, cubby_error *error) {
    return files_tell_take(files, "bulk_in", NULL, NULL, wait, error);
}

static int run_send(files *files, cubby_text bytes, cubby_wait wait, cubby_error *error) {
    uint32_t size = (uint32_t)bytes.size;
    cubby_text length = {(const char *)&size, sizeof size};
    int result = fd_write_all(files->fd, length, wait, FILE_WIRE_PEER, error);
    result = result < 0 ? result : fd_write_all(files->fd, bytes, wait, FILE_WIRE_PEER, error);
    return result < 0 ? files_fail_broken(files, result, wait, error) : 0;
}

int files_bulk_in(files *files, cubby_text bytes, cubby_wait wait, cubby_error *error) {
    for (size_t at = 0; at < bytes.size; at += FILE_WIRE_RUN_BYTES) {
        cubby_text run = {bytes.data + at, MIN(bytes.size - at, FILE_WIRE_RUN_BYTES)};
        CUBBY_TRY(run_send(files, run, wait, error));
    }
    return 0;
}

int files_bulk_in_end(files *files, cubby_wait wait, cubby_error *error) {
    CUBBY_TRY(run_send(files, cubby_text_of(""), wait, error));
    return files_hear(files, wait, NULL, error);
}
