/* Attachments into a box, under names that can be typed and exported. */
#include "box/toolset/files/transfer.h"

#include <limits.h>
#include <string.h>
#include <utf8proc.h>

#define MAX_EXTENSION_BYTES 32
#define MAX_NUMBER 100000

int transfer_check_size(transfer_cap cap, const char *name, int64_t size, bool is_whole,
                        cubby_error *error) {
    if (size <= cap.bytes) {
        return 0;
    }
    return cubby_fail(error, CUBBY_TOO_LARGE,
                      "%.700s has %s%lld bytes, but %s--max-file-size allows %lld (%.6g MiB)", name,
                      is_whole ? "" : "at least ", (long long)size,
                      cap.of_service ? "the box service's " : "", (long long)cap.bytes,
                      (double)cap.bytes / (1 << 20));
}

static cubby_text last_part(cubby_text path) {
    size_t start = path.size;
    while (start > 0 && path.data[start - 1] != '/' && path.data[start - 1] != '\\') {
        start--;
    }
    return (cubby_text){path.data + start, path.size - start};
}

static cubby_text extension_of(cubby_text name) {
    const char *dot = memrchr(name.data, '.', name.size);
    size_t size = dot ? name.size - (size_t)(dot - name.data) : 0;
    if (size > MAX_EXTENSION_BYTES) {
        size = 0;
    }
    if (cubby_text_ends_with((cubby_text){name.data, name.size - size}, ".tar")) {
        size += strlen(".tar");
    }
    return (cubby_text){name.data + name.size - size, size};
}

void transfer_name(cubby_buffer *out, cubby_text given) {
    CUBBY_AUTO_BUFFER cubby_buffer clean = cubby_buffer_init(3 * given.size + 1);
    cubby_buffer_append_utf8(&clean, last_part(given));
    for (size_t i = 0; i < clean.size; i++) {
        if ((unsigned char)clean.data[i] < ' ' || clean.data[i] == 0x7F) {
            clean.data[i] = '_';
        }
    }
    CUBBY_AUTO_FREE char *composed =
        (char *)utf8proc_NFC((const utf8proc_uint8_t *)cubby_buffer_text(&clean).data);
    cubby_text name = composed ? cubby_text_of(composed) : cubby_buffer_text(&clean);
    if (name.size == 0 || cubby_text_equals(name, ".") || cubby_text_equals(name, "..")) {
        name = cubby_text_of("attachment");
    }
    cubby_text extension = extension_of(name);
    name.size -= extension.size;
    cubby_buffer_append_text(out,
                             cubby_text_head_bytes(name, TRANSFER_MAX_NAME_BYTES - extension.size));
    cubby_buffer_append_text(out, extension);
}

int transfer_import_begin(files *files, const char *folder, cubby_text name, cubby_wait wait,
                          cubby_value **path, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer wanted = cubby_buffer_init(PATH_MAX);
    bool slashed = cubby_text_ends_with(cubby_text_of(folder), "/");
    cubby_buffer_printf(&wanted, "%s%s", folder, slashed ? "" : "/");
    transfer_name(&wanted, name);
    CUBBY_TRY(cubby_buffer_check(&wanted, "an attachment's path", error));
    files_target target = {wanted.data, .no_links = true, .only_new = true};
    CUBBY_TRY(files_upload_begin(files, &target, wait, error));
    *path = cubby_string_take(&wanted);
    return cubby_value_failed(*path) ? cubby_fail_memory(error) : 0;
}

static cubby_value *numbered(const char *path, int number) {
    cubby_text stem = cubby_text_of(basename(path)), extension = extension_of(stem);
    CUBBY_AUTO_VALUE cubby_value *tail = cubby_string_printf("-%d%s", number, extension.data);
    stem.size -= extension.size;
    stem = cubby_text_head_bytes(stem, TRANSFER_MAX_NAME_BYTES - cubby_as_text(tail).size);
    return cubby_string_printf("%.*s%s", (int)(stem.data + stem.size - path), path,
                               cubby_as_text(tail).data);
}

int transfer_import_finish(files *files, const char *wanted, cubby_wait wait, cubby_value **item,
                           cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string(wanted);
    int result = files_upload_finish(files, wait, error);
    for (int number = 2; result == CUBBY_EXISTS && number <= MAX_NUMBER; number++) {
        cubby_value_free(path);
        path = numbered(wanted, number);
        result = files_upload_finish_as(files, cubby_as_text(path).data, wait, error);
    }
    CUBBY_TRY(result);
    *item = CUBBY_OBJECT_OF({"name", cubby_string(basename(cubby_as_text(path).data))},
                            {"path", cubby_value_ref(path)});
    return 0;
}
