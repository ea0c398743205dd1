/* Makes attachments from their descriptions, and descriptions from files. */
#include "tools/harness/files.h"

#include "sdk/core/file.h"
#include "tools/model/shape.h"

#include <cubby/encoding.h>
#include <fcntl.h>

#define MAX_TEXT_BYTES ((size_t)64 << 10)

cubby_value *file_describe(cubby_text bytes) {
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, bytes);
    bool readable = bytes.size <= MAX_TEXT_BYTES && cubby_text_is_utf8(bytes);
    return CUBBY_OBJECT_OF({"size", cubby_int((int64_t)bytes.size)},
                           {"sha256", cubby_string(digest)},
                           {"text", readable ? cubby_string_text(bytes) : NULL});
}

cubby_value *file_observe(int dir_fd, const char *path) {
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(HARNESS_MAX_FILE_BYTES);
    return file_read(dir_fd, path, &bytes, NULL) < 0 ? cubby_null()
                                                     : file_describe(cubby_buffer_text(&bytes));
}

/* The same bytes on every run, and different ones for each name and size. */
static void append_noise(cubby_buffer *out, cubby_text name, size_t size) {
    uint64_t state = size;
    for (size_t i = 0; i < name.size; i++) {
        state = state * 31 + (unsigned char)name.data[i];
    }
    char *bytes = cubby_buffer_extend(out, size);
    for (size_t i = 0; bytes && i < size; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        bytes[i] = (char)(state >> 56);
    }
}

static int make_content(const char *scenario_path, const cubby_value *file, cubby_buffer *content,
                        cubby_error *error) {
    if (cubby_get(file, "file")) {
        CUBBY_AUTO_VALUE cubby_value *path =
            shape_path_beside(scenario_path, cubby_get_string(file, "file", ""));
        return file_read(AT_FDCWD, cubby_as_string(path, ""), content, error);
    }
    CUBBY_TRY(cubby_base64_decode(content, cubby_get_text(file, "base64"), error));
    cubby_buffer_append_text(content, cubby_get_text(file, "text"));
    append_noise(content, cubby_get_text(file, "name"), (size_t)cubby_get_int(file, "random", 0));
    return cubby_buffer_check(content, "an attachment", error);
}

int attachments_make(const char *scenario_path, const cubby_value *attach, cubby_value *attachments,
                     cubby_value *sent, cubby_error *error) {
    for (size_t i = 0; i < cubby_count(attach); i++) {
        const cubby_value *file = cubby_at(attach, i);
        const cubby_value *name = cubby_get(file, "name");
        CUBBY_AUTO_BUFFER cubby_buffer content = cubby_buffer_init(HARNESS_MAX_FILE_BYTES);
        if (make_content(scenario_path, file, &content, error) < 0) {
            return cubby_error_prefix(error, "attach[%zu]", i);
        }
        cubby_value *described = file_describe(cubby_buffer_text(&content));
        cubby_object_set_take(described, "name", cubby_value_ref(name));
        cubby_array_push_take(sent, described);
        bool has_content = cubby_get(file, "text") || cubby_get(file, "base64") ||
                           cubby_get(file, "file") || cubby_get(file, "random");
        cubby_array_push_take(
            attachments,
            CUBBY_OBJECT_OF({"name", cubby_value_ref(name)},
                            {"data", has_content ? cubby_bytes_take(&content) : NULL}));
    }
    return 0;
}
