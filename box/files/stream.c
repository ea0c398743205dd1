/* Looking at single files, and moving their bytes in and out. */
#include "box/files/link.h"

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
                             CUBBY_OBJECT_OF({"no_links", cubby_bool(source->no_links)}), wait,
                             &reply, error));
    return take_info(files, reply, info, error);
}

static int read_chunk(files *files, int64_t offset, size_t max_bytes, cubby_wait wait,
                      cubby_value **chunk, cubby_error *error) {
    size_t size = max_bytes < FILES_CHUNK_BYTES ? max_bytes : FILES_CHUNK_BYTES;
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(files_ask_take(
        files, "read", NULL,
        CUBBY_OBJECT_OF({"offset", cubby_int(offset)}, {"size", cubby_int((int64_t)size)}), wait,
        &reply, error));
    const cubby_value *bytes = cubby_get(reply, "bytes");
    if (!cubby_value_is(bytes, CUBBY_BYTES) || cubby_as_text(bytes).size > size ||
        offset > INT64_MAX - (int64_t)cubby_as_text(bytes).size) {
        return files_distrust(files, error);
    }
    *chunk = cubby_value_ref(bytes);
    return 0;
}

int files_read(files *files, int64_t offset, size_t max_bytes, cubby_buffer *out, cubby_wait wait,
               cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *chunk = NULL;
    CUBBY_TRY(read_chunk(files, offset, max_bytes, wait, &chunk, error));
    cubby_buffer_append_text(out, cubby_as_text(chunk));
    return cubby_buffer_check(out, "a file's bytes", error);
}

int files_download(files *files, int64_t offset, int64_t length, files_sink *sink, void *user,
                   cubby_wait wait, cubby_error *error) {
    while (length > 0) {
        CUBBY_AUTO_VALUE cubby_value *chunk = NULL;
        CUBBY_TRY(read_chunk(files, offset, (size_t)length, wait, &chunk, error));
        cubby_text bytes = cubby_as_text(chunk);
        if (bytes.size == 0) {
            break;
        }
        CUBBY_TRY(sink(user, bytes, error));
        offset += (int64_t)bytes.size;
        length -= (int64_t)bytes.size;
    }
    return 0;
}

int files_remove_unchanged(files *files, const char *path, const file_info *info, cubby_wait wait,
                           cubby_error *error) {
    cubby_value *expected = CUBBY_OBJECT_OF(
        {"type", cubby_string("file")}, {"size", cubby_int(info->size)},
        {"mode", cubby_int(info->mode)}, {"modified_ns", cubby_int(info->modified_ns)},
        {"changed_ns", cubby_int(info->changed_ns)}, {"device", cubby_int(info->device)},
        {"inode", cubby_int(info->inode)});
    return files_ask_take(files, "remove", path, CUBBY_OBJECT_OF({"info", expected}), wait, NULL,
                          error);
}

int files_upload_begin(files *files, const files_target *target, cubby_wait wait,
                       cubby_error *error) {
    return files_ask_take(files, "upload_begin", target->path,
                          CUBBY_OBJECT_OF({"append", cubby_bool(target->append)},
                                          {"no_links", cubby_bool(target->no_links)},
                                          {"mode", cubby_int(target->mode)},
                                          {"unsynced", cubby_bool(target->unsynced)},
                                          {"only_new", cubby_bool(target->only_new)}),
                          wait, NULL, error);
}

int files_upload_write(files *files, cubby_text bytes, cubby_wait wait, cubby_error *error) {
    for (size_t at = 0; at < bytes.size; at += FILES_CHUNK_BYTES) {
        size_t size = bytes.size - at < FILES_CHUNK_BYTES ? bytes.size - at : FILES_CHUNK_BYTES;
        CUBBY_TRY(files_ask_take(files, "upload_write", NULL,
                                 CUBBY_OBJECT_OF({"bytes", cubby_bytes(bytes.data + at, size)}),
                                 wait, NULL, error));
    }
    return 0;
}

int files_upload_finish(files *files, cubby_wait wait, cubby_error *error) {
    return files_ask_take(files, "upload_finish", NULL, NULL, wait, NULL, error);
}

int files_write(files *files, const files_target *target, cubby_text bytes, cubby_wait wait,
                cubby_error *error) {
    CUBBY_TRY(files_upload_begin(files, target, wait, error));
    CUBBY_TRY(files_upload_write(files, bytes, wait, error));
    return files_upload_finish(files, wait, error);
}
