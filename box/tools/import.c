/* Attachments into a box, under names that can be typed and exported. */
#include "box/files/files.h"
#include "box/tools/transfer.h"

#include <limits.h>
#include <string.h>

#define MAX_EXTENSION_BYTES 32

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
    cubby_text name = cubby_buffer_text(&clean);
    if (name.size == 0 || cubby_text_equals(name, ".") || cubby_text_equals(name, "..")) {
        name = cubby_text_of("attachment");
    }
    cubby_text extension = extension_of(name);
    name.size -= extension.size;
    cubby_buffer_append_text(out,
                             cubby_text_head_bytes(name, TRANSFER_MAX_NAME_BYTES - extension.size));
    cubby_buffer_append_text(out, extension);
}

int transfer_import(box *box, const char *folder, cubby_text name, cubby_text bytes,
                    cubby_wait wait, cubby_value **item, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer path = cubby_buffer_init(PATH_MAX);
    bool slashed = cubby_text_ends_with(cubby_text_of(folder), "/");
    cubby_buffer_printf(&path, "%s%s", folder, slashed ? "" : "/");
    size_t name_at = path.size;
    transfer_name(&path, name);
    CUBBY_TRY(cubby_buffer_check(&path, "an attachment's path", error));
    if ((int64_t)bytes.size > TRANSFER_MAX_FILE_BYTES) {
        return cubby_fail(error, CUBBY_TOO_LARGE,
                          "%s has %zu bytes, over the limit of %lld (10 MiB) for an attachment",
                          path.data + name_at, bytes.size, (long long)TRANSFER_MAX_FILE_BYTES);
    }
    AUTO_FILES files *files = NULL;
    CUBBY_TRY(files_open(box, wait, &files, error));
    CUBBY_TRY(files_write(files, &(files_target){path.data, .no_links = true}, bytes, wait, error));
    *item = CUBBY_OBJECT_OF({"name", cubby_string(path.data + name_at)},
                            {"path", cubby_string(path.data)},
                            {"size", cubby_int((int64_t)bytes.size)});
    return 0;
}
