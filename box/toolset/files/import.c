/* Attachments into a box, under names that can be typed and exported. */
#include "box/files/files.h"
#include "box/toolset/files/transfer.h"

#include <limits.h>
#include <string.h>
#include <utf8proc.h>

#define MAX_EXTENSION_BYTES 32
#define MAX_NUMBER 100000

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

/* `path` has the wanted name at `name_at`, and is left with the first one that was free. */
static int write_new(files *files, cubby_buffer *path, size_t name_at, cubby_text bytes,
                     cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *wanted = cubby_string(path->data + name_at);
    cubby_text extension = extension_of(cubby_as_text(wanted));
    cubby_text stem = {cubby_as_text(wanted).data, path->size - name_at - extension.size};
    for (int number = 2;; number++) {
        files_target target = {path->data, .no_links = true, .only_new = true};
        int result = files_write(files, &target, bytes, wait, error);
        if (result != CUBBY_EXISTS || number > MAX_NUMBER) {
            return result;
        }
        CUBBY_AUTO_VALUE cubby_value *tail = cubby_string_printf("-%d%s", number, extension.data);
        cubby_buffer_truncate(path, name_at);
        cubby_buffer_append_text(
            path, cubby_text_head_bytes(stem, TRANSFER_MAX_NAME_BYTES - cubby_as_text(tail).size));
        cubby_buffer_append_text(path, cubby_as_text(tail));
        CUBBY_TRY(cubby_buffer_check(path, "an attachment's path", error));
    }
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
    CUBBY_TRY(write_new(files, &path, name_at, bytes, wait, error));
    *item = CUBBY_OBJECT_OF({"name", cubby_string(path.data + name_at)},
                            {"path", cubby_string(path.data)},
                            {"size", cubby_int((int64_t)bytes.size)});
    return 0;
}
