/* Replacing one run of text in a file. A model sees and writes "\n" whatever the file has, so the
 * search ignores the style of line endings, unless the text to find itself holds a "\r". */
#include "box/init/files/operations.h"
#include "sdk/core/file.h"

#include <string.h>

#define MAX_FILE_BYTES ((size_t)16 << 20)

typedef struct span {
    size_t start, end;
} span;

static bool is_crlf_at(cubby_text text, size_t at) {
    return at + 1 < text.size && text.data[at] == '\r' && text.data[at + 1] == '\n';
}

static int find_once(cubby_text text, cubby_text wanted, span *found, cubby_error *error) {
    const char *first = memmem(text.data, text.size, wanted.data, wanted.size);
    if (!first) {
        return cubby_fail(error, CUBBY_INVALID, "old_string not found in the file");
    }
    const char *end = text.data + text.size;
    const char *next = memmem(first + 1, (size_t)(end - first - 1), wanted.data, wanted.size);
    size_t count = 1;
    for (; next; count++) {
        next += wanted.size;
        next = memmem(next, (size_t)(end - next), wanted.data, wanted.size);
    }
    if (count > 1) {
        return cubby_fail(error, CUBBY_INVALID,
                          "old_string matches %zu places: add the text around the one you mean",
                          count);
    }
    *found = (span){(size_t)(first - text.data), (size_t)(first - text.data) + wanted.size};
    return 0;
}

/* The offset `count` characters after `at`, where "\r\n" counts as one. */
static size_t advance(cubby_text text, size_t at, size_t count) {
    for (; count > 0; count--) {
        at += is_crlf_at(text, at) ? 2 : 1;
    }
    return at;
}

static int find_in_any_style(cubby_text text, cubby_text wanted, span *found, cubby_error *error) {
    CUBBY_AUTO_FREE char *plain = malloc(text.size + 1);
    if (!plain) {
        return cubby_fail_memory(error);
    }
    size_t size = 0;
    for (size_t at = 0; at < text.size; at++) {
        if (!is_crlf_at(text, at)) {
            plain[size++] = text.data[at];
        }
    }
    CUBBY_TRY(find_once((cubby_text){plain, size}, wanted, found, error));
    found->start = advance(text, 0, found->start);
    found->end = advance(text, found->start, wanted.size);
    return 0;
}

static bool ends_crlf(cubby_text text, const char *newline) {
    return newline && newline > text.data && newline[-1] == '\r';
}

/* Each new line ending is like the one that it replaces; extra ones are like the nearest. */
static void append_in_style(cubby_buffer *out, cubby_text text, span old, cubby_text new_text) {
    const char *nearest = memchr(text.data + old.start, '\n', text.size - old.start);
    bool crlf = ends_crlf(text, nearest ? nearest : memrchr(text.data, '\n', old.start));
    for (size_t i = 0; i < new_text.size; i++) {
        if (new_text.data[i] == '\n') {
            const char *replaced = memchr(text.data + old.start, '\n', old.end - old.start);
            crlf = replaced ? ends_crlf(text, replaced) : crlf;
            old.start = replaced ? (size_t)(replaced - text.data) + 1 : old.end;
            cubby_buffer_append(out, "\r", crlf && !ends_crlf(new_text, new_text.data + i));
        }
        cubby_buffer_append(out, new_text.data + i, 1);
    }
}

static int replace(cubby_buffer *out, cubby_text text, cubby_text old_text, cubby_text new_text,
                   cubby_error *error) {
    if (old_text.size == 0) {
        return cubby_fail(error, CUBBY_INVALID, "old_string is empty");
    }
    bool exact = memchr(old_text.data, '\r', old_text.size);
    span old = {0};
    CUBBY_TRY((exact ? find_once : find_in_any_style)(text, old_text, &old, error));
    cubby_buffer_append(out, text.data, old.start);
    if (exact) {
        cubby_buffer_append_text(out, new_text);
    } else {
        append_in_style(out, text, old, new_text);
    }
    cubby_buffer_append(out, text.data + old.end, text.size - old.end);
    return cubby_buffer_check(out, "the edited file", error);
}

int serve_edit(const file_request *request, cubby_value *reply, cubby_error *error) {
    (void)reply;
    CUBBY_AUTO_CLOSE int fd = -1;
    struct stat status;
    CUBBY_TRY(place_open_file(request->path, 0, &fd, &status, error));
    CUBBY_AUTO_BUFFER cubby_buffer before = cubby_buffer_init(MAX_FILE_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer after = cubby_buffer_init(MAX_FILE_BYTES);
    CUBBY_TRY(fd_read_all(fd, &before, cubby_wait_forever(), request->path, error));
    if (replace(&after, cubby_buffer_text(&before), cubby_get_text(request->data, "old_text"),
                cubby_get_text(request->data, "new_text"), error) < 0) {
        return cubby_error_prefix(error, "cannot edit %s", request->path);
    }
    AUTO_UPLOAD upload upload = UPLOAD_NONE;
    CUBBY_TRY(upload_begin(&upload, &(upload_target){request->path}, error));
    CUBBY_TRY(upload_write(&upload, cubby_buffer_text(&after), error));
    return upload_finish(&upload, error);
}
