/* Looking at single files, and moving their bytes in and out. */
#include "box/files/link.h"
#include "box/init/files/wire.h"

#include <sys/param.h>

static cubby_wait step(cubby_wait wait) {
    return cubby_wait_within(wait, FILES_SILENCE_MS);
}

static int take_info(files *files, const cubby_value *reply, file_info *info, cubby_error *error) {
    const cubby_value *given = cubby_get(reply, "info");
    cubby_text type = cubby_get_text(given, "type");
    *info = (file_info){.is_file = cubby_text_equals(type, "file"),
                        .is_folder = cubby_text_equals(type, "folder"),
                        .size = cubby_get_int(given, "size", -1),
                        .mode = cubby_get_int(given, "mode", 0) & 0777,
                        .modified_ns = cubby_get_int(given, "modified_ns", 0),
                        .changed_ns = cubby_get_int(given, "changed_ns", 0),
                        .device = cubby_get_int(given, "device", 0),
                        .inode = cubby_get_int(given, "inode", 0)};
    return info->size < 0 ? files_distrust(files, error) : 0;
}

int files_stat(files *files, const char *path, cubby_wait wait, file_info *info,
               cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(files_ask_take(files, "stat", path, NULL, wait, &reply, error));
    return take_info(files, reply, info, error);
}

int files_make_folder(files *files, const char *path, cubby_wait wait, cubby_error *error) {
    return files_ask_take(files, "make_folder", path, NULL, wait, NULL, error);
}

int files_set_mode(files *files, const char *path, int64_t mode, cubby_wait wait,
                   cubby_error *error) {
    return files_ask_take(files, "set_mode", path, CUBBY_OBJECT_OF({"mode", cubby_int(mode)}), wait,
                          NULL, error);
}

int files_select(files *files, const files_source *source, cubby_wait wait, file_info *info,
                 cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(files_ask_take(files, "select", source->path,
                             CUBBY_OBJECT_OF({"no_links", cubby_bool(source->no_links)}),
                             step(wait), &reply, error));
    return take_info(files, reply, info, error);
}

int files_download(files *files, int64_t offset, int64_t length, files_sink *sink, void *user,
                   cubby_wait wait, cubby_error *error) {
    length = MAX(MIN(length, INT64_MAX - offset), 0);
    CUBBY_AUTO_FREE char *run = malloc((size_t)MIN(length, FILE_WIRE_RUN_BYTES) + 1);
    if (!run) {
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(files_tell_take(
        files, "read", NULL,
        CUBBY_OBJECT_OF({"offset", cubby_int(offset)}, {"length", cubby_int(length)}), step(wait),
        error));
    for (;;) {
        size_t most = (size_t)MIN(length, FILE_WIRE_RUN_BYTES);
        int size = file_wire_receive_run(files->fd, run, most, step(wait), error);
        if (size == 0) {
            return files_hear(files, step(wait), NULL, error);
        }
        if (size < 0) {
            return size == CUBBY_TOO_LARGE ? files_distrust(files, error)
                                           : files_fail_broken(files, size, wait, error);
        }
        int result = sink(user, (cubby_text){run, (size_t)size}, error);
        if (result < 0) {
            cubby_fd_clear(&files->fd);
            return result;
        }
        length -= size;
    }
}

static int append(void *out, cubby_text bytes, cubby_error *error) {
    cubby_buffer_append_text(out, bytes);
    return cubby_buffer_check(out, "a file's bytes", error);
}

int files_read(files *files, int64_t offset, size_t max_bytes, cubby_buffer *out, cubby_wait wait,
               cubby_error *error) {
    return files_download(files, offset, (int64_t)max_bytes, append, out, wait, error);
}

int files_remove_unchanged(files *files, const char *path, const file_info *info, cubby_wait wait,
                           cubby_error *error) {
    cubby_value *expected = CUBBY_OBJECT_OF(
        {"type", cubby_string("file")}, {"size", cubby_int(info->size)},
        {"mode", cubby_int(info->mode)}, {"modified_ns", cubby_int(info->modified_ns)},
        {"changed_ns", cubby_int(info->changed_ns)}, {"device", cubby_int(info->device)},
        {"inode", cubby_int(info->inode)});
    return files_ask_take(files, "remove", path, CUBBY_OBJECT_OF({"info", expected}), step(wait),
                          NULL, error);
}

int files_upload_begin(files *files, const files_target *target, cubby_wait wait,
                       cubby_error *error) {
    cubby_value *request = CUBBY_OBJECT_OF(
        {"append", cubby_bool(target->append)}, {"no_links", cubby_bool(target->no_links)},
        {"mode", cubby_int(target->mode)}, {"unsynced", cubby_bool(target->unsynced)},
        {"only_new", cubby_bool(target->only_new)});
    CUBBY_TRY(
        files_ask_take(files, "upload_begin", target->path, request, step(wait), NULL, error));
    return files_tell_take(files, "upload", NULL, NULL, step(wait), error);
}

/* A service that cannot write stops reading, and its reply says why. */
static int run_send(files *files, cubby_text bytes, cubby_wait wait, cubby_error *error) {
    int result = cubby_wait_check(wait, FILE_WIRE_PEER, error)
                     ?: file_wire_send_run(files->fd, bytes, step(wait), error);
    if (result == CUBBY_DISCONNECTED) {
        result = files_hear(files, step(wait), NULL, error) ?: files_distrust(files, error);
    }
    if (result < 0) {
        cubby_fd_clear(&files->fd);
    }
    return result;
}

int files_upload_write(files *files, cubby_text bytes, cubby_wait wait, cubby_error *error) {
    for (size_t at = 0; at < bytes.size; at += FILE_WIRE_RUN_BYTES) {
        cubby_text run = {bytes.data + at, MIN(bytes.size - at, FILE_WIRE_RUN_BYTES)};
        CUBBY_TRY(run_send(files, run, wait, error));
    }
    return 0;
}

int files_upload_finish(files *files, cubby_wait wait, cubby_error *error) {
    CUBBY_TRY(run_send(files, cubby_text_of(""), wait, error));
    return files_hear(files, step(wait), NULL, error);
}

int files_upload_finish_as(files *files, const char *path, cubby_wait wait, cubby_error *error) {
    CUBBY_TRY(files_tell_take(files, "upload", path, NULL, step(wait), error));
    return files_upload_finish(files, wait, error);
}

int files_write(files *files, const files_target *target, cubby_text bytes, cubby_wait wait,
                cubby_error *error) {
    CUBBY_TRY(files_upload_begin(files, target, wait, error));
    CUBBY_TRY(files_upload_write(files, bytes, wait, error));
    return files_upload_finish(files, wait, error);
}
