/* Changing a file's text, and taking a change back. */
#include "box/init/files/diff.h"
#include "box/init/files/history.h"
#include "box/init/files/lines.h"
#include "box/init/files/lint.h"
#include "box/init/files/operations.h"
#include "box/init/files/splice.h"
#include "box/init/files/wire.h"

#define MAX_TEXT_BYTES (3 * HISTORY_MAX_FILE_BYTES) /* A file, once it is UTF-8. */
#define HEAD_BYTES 4096

static int load(const char *path, cubby_buffer *text, cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd = -1;
    struct stat status;
    CUBBY_TRY(place_open_file(path, 0, &fd, &status, error));
    return fd_read_all(fd, text, cubby_wait_forever(), path, error);
}

static int store(const char *path, bool append, cubby_text text, cubby_error *error) {
    AUTO_UPLOAD upload upload = UPLOAD_NONE;
    CUBBY_TRY(upload_begin(&upload, &(upload_target){path, append}, error));
    CUBBY_TRY(upload_write(&upload, text, error));
    return upload_finish(&upload, error);
}

static void set_diff(cubby_value *reply, const char *path, cubby_text before, cubby_text after) {
    CUBBY_AUTO_BUFFER cubby_buffer diff = cubby_buffer_init(FILE_WIRE_MAX_DIFF_BYTES);
    diff_append(&diff, path, before, after);
    cubby_object_set_take(reply, "diff", cubby_string_take(&diff));
}

static int refuse_unknown_charset(cubby_error *error) {
    return cubby_fail(error, CUBBY_INVALID,
                      "it is not UTF-8 text, and this would mix two encodings. " CHARSET_ADVICE);
}

/* A model goes on stating a charset after it has converted the file, and most take any bytes. */
static int refuse_stale_charset(charset charset, cubby_error *error) {
    return cubby_fail(error, CUBBY_INVALID,
                      "it is valid UTF-8, so adding %s could mix two encodings. Leave the charset "
                      "out or, if it is right, use exec with iconv",
                      charset.name);
}

static bool adds_other_charset(const cubby_value *data, charset charset) {
    return charset.name && !charset.marked && !text_is_ascii(cubby_get_text(data, "new_text"));
}

/* With NULs and no mark, it may well be UTF-16. */
static bool may_be_wide(charset charset, cubby_text bytes) {
    return !charset.known && cubby_text_has_nul(bytes);
}

/* ASCII means the same in the charsets that have no NULs, except as the last byte of a character.
 */
static bool is_safe_in_any_charset(const cubby_value *data, cubby_text before, cubby_text after) {
    cubby_text old_text = cubby_get_text(data, "old_text");
    span removed;
    span added;
    spans_that_differ(before, after, &removed, &added);
    return text_is_ascii(cubby_get_text(data, "new_text")) &&
           (old_text.size == 0 || removed.start == 0 ||
            (unsigned char)before.data[removed.start - 1] < 0x80);
}

static int apply(const cubby_value *data, cubby_text before, cubby_buffer *after,
                 cubby_error *error) {
    cubby_text old_text = cubby_get_text(data, "old_text");
    cubby_text new_text = cubby_get_text(data, "new_text");
    int64_t start_line = cubby_get_int(data, "start_line", 0);
    span within = {0, before.size};
    if (start_line != 0) {
        CUBBY_TRY(
            span_of_lines(before, start_line, cubby_get_int(data, "end_line", -1), &within, error));
    }
    if (old_text.size > 0) {
        CUBBY_TRY(splice_text(after, before, within, old_text, new_text, error));
    } else if (start_line != 0) {
        splice_lines(after, before, within, new_text);
    } else {
        return cubby_fail(error, CUBBY_INVALID,
                          "old_string is empty: give it, or start_line and end_line");
    }
    return cubby_buffer_check(after, "the edited file", error);
}

/* Decodes a file that is to be encoded again, which must then give the same bytes. */
static int decode_exactly(charset charset, cubby_text bytes, cubby_buffer *text,
                          cubby_error *error) {
    CUBBY_TRY(charset_decode(charset, bytes, text, error));
    if (!charset.name) {
        return 0;
    }
    CUBBY_AUTO_BUFFER cubby_buffer again = cubby_buffer_init(MAX_TEXT_BYTES);
    if (charset_encode(charset, cubby_buffer_text(text), &again, NULL) < 0 ||
        again.size != bytes.size ||
        memcmp(cubby_buffer_text(&again).data, bytes.data, bytes.size) != 0) {
        return cubby_fail(
            error, CUBBY_INVALID,
            "writing it back as %s would change other bytes too. Give a more exact charset",
            charset.name);
    }
    return 0;
}

/* Gives the file's text before and after a change to a part of it. */
static int change_part(const cubby_value *data, charset charset, cubby_text bytes,
                       cubby_buffer *before, cubby_buffer *after, cubby_error *error) {
    CUBBY_TRY(decode_exactly(charset, bytes, before, error));
    if (adds_other_charset(data, charset) && !text_is_ascii(bytes) && cubby_text_is_utf8(bytes) &&
        !cubby_text_has_nul(bytes)) {
        return refuse_stale_charset(charset, error);
    }
    bool raw = cubby_get_bool(data, "raw", false);
    bool foreign = !raw && !charset.name && !charset_of(bytes, (struct charset){0}).marked &&
                   !cubby_text_is_utf8(bytes);
    if ((!raw && may_be_wide(charset, bytes)) ||
        (foreign && !text_is_ascii(cubby_get_text(data, "old_text")))) {
        return refuse_unknown_charset(error);
    }
    CUBBY_TRY(apply(data, cubby_buffer_text(before), after, error));
    return foreign && !is_safe_in_any_charset(data, bytes, cubby_buffer_text(after))
               ? refuse_unknown_charset(error)
               : 0;
}

/* The text of a file from its start, with one mark if its charset has one. */
static void append_marked(cubby_buffer *out, charset charset, cubby_text text) {
    cubby_buffer_append_string(out, charset.marked ? CHARSET_UTF8_MARK : "");
    cubby_buffer_append_text(out, charset.marked ? cubby_text_skip_bom(text) : text);
}

/* Bytes that the caller gave as bytes are not converted. */
static int charset_for(const cubby_value *data, cubby_text head, charset *found,
                       cubby_error *error) {
    bool raw = cubby_get_bool(data, "raw", false);
    CUBBY_TRY(charset_named(raw ? "" : cubby_get_string(data, "charset", ""), found, error));
    *found = raw ? *found : charset_of(head, *found);
    return 0;
}

/* Gives the file's new bytes, and puts the diff in the reply. */
static int compose(const file_request *request, cubby_text old, bool existed, cubby_buffer *bytes,
                   cubby_value *reply, cubby_error *error) {
    const cubby_value *data = request->data;
    charset charset;
    CUBBY_TRY(charset_for(data, old, &charset, error));
    CUBBY_AUTO_BUFFER cubby_buffer before = cubby_buffer_init(MAX_TEXT_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer after = cubby_buffer_init(MAX_TEXT_BYTES);
    if (cubby_get_bool(data, "whole", false) ||
        (!existed && cubby_get_int(data, "start_line", 0) == 0)) {
        append_marked(&after, charset, cubby_get_text(data, "new_text"));
    } else {
        CUBBY_TRY(change_part(data, charset, old, &before, &after, error));
    }
    CUBBY_TRY(cubby_buffer_check(&after, "the edited file", error));
    set_diff(reply, request->path, cubby_buffer_text(&before), cubby_buffer_text(&after));
    bool foreign = !charset.name && !charset.marked && !cubby_get_bool(data, "raw", false) &&
                   (!cubby_text_is_utf8(cubby_text_whole_chars(old)) || may_be_wide(charset, old));
    cubby_object_set_take(reply, "not_utf8", cubby_bool(foreign));
    return charset_encode(charset, cubby_buffer_text(&after), bytes, error);
}

/* Gives the bytes to add to the open file, or to a missing one if `fd` is -1. */
static int compose_addition(const cubby_value *data, int fd, cubby_buffer *bytes,
                            cubby_error *error) {
    char first[HEAD_BYTES];
    ssize_t size = fd < 0 ? 0 : pread(fd, first, sizeof first, 0);
    cubby_text head = {first, size > 0 ? (size_t)size : 0};
    charset charset;
    CUBBY_TRY(charset_for(data, head, &charset, error));
    cubby_text text = cubby_get_text(data, "new_text");
    if (head.size == 0) {
        CUBBY_AUTO_BUFFER cubby_buffer marked = cubby_buffer_init(MAX_TEXT_BYTES);
        append_marked(&marked, charset, text);
        return charset_encode(charset, cubby_buffer_text(&marked), bytes, error);
    }
    text = cubby_text_skip_bom(text);
    bool unmarked = !charset_of(head, (struct charset){0}).marked;
    int kind = unmarked && (charset.name || !text_is_ascii(text)) ? lines_kind(fd, charset, error)
                                                                  : TEXT_ASCII;
    CUBBY_TRY(kind);
    if (kind == TEXT_OTHER || may_be_wide(charset, head)) {
        return refuse_unknown_charset(error);
    }
    if (adds_other_charset(data, charset) && !cubby_text_has_nul(head) &&
        lines_kind(fd, (struct charset){0}, NULL) == TEXT_UTF8) {
        return refuse_stale_charset(charset, error);
    }
    CUBBY_TRY(charset_encode(charset, text, bytes, error));
    if (unmarked && charset.name &&
        charset_of(cubby_buffer_text(bytes), (struct charset){0}).marked) {
        return cubby_fail(
            error, CUBBY_INVALID,
            "it has no byte order mark, so the charset must give the order, as UTF-16LE does");
    }
    return 0;
}

int serve_append(const file_request *request, cubby_value *reply, cubby_error *error) {
    (void)reply;
    CUBBY_AUTO_CLOSE int fd = -1;
    struct stat status;
    (void)place_open_file(request->path, 0, &fd, &status, NULL); /* Storing says what is wrong. */
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(MAX_TEXT_BYTES);
    if (compose_addition(request->data, fd, &bytes, error) < 0) {
        return cubby_error_prefix(error, "cannot add to %s", request->path);
    }
    return store(request->path, true, cubby_buffer_text(&bytes), error);
}

/* A checker stops at the first error, so a file that had one may be changed in any way. */
static bool adds_errors(const char *path, const cubby_text *before, cubby_text after,
                        cubby_value *reply) {
    CUBBY_AUTO_BUFFER cubby_buffer complaint = cubby_buffer_init(FILE_WIRE_MAX_DIFF_BYTES);
    if (!lint_refuses(path, after, &complaint)) {
        return false;
    }
    cubby_object_set_take(reply, "syntax_error", cubby_string_take(&complaint));
    return !before || !lint_refuses(path, *before, &complaint);
}

int serve_change(const file_request *request, cubby_value *reply, cubby_error *error) {
    const char *path = request->path;
    CUBBY_AUTO_CLOSE int lock = history_lock();
    CUBBY_AUTO_BUFFER cubby_buffer old = cubby_buffer_init(HISTORY_MAX_FILE_BYTES);
    int loaded = load(path, &old, error);
    bool is_new = loaded == CUBBY_NOT_FOUND && cubby_get_text(request->data, "old_text").size == 0;
    if (loaded < 0 && !is_new && !cubby_get_bool(request->data, "whole", false)) {
        return loaded;
    }
    cubby_text before = cubby_buffer_text(&old);
    const cubby_text *known = loaded == 0 ? &before : NULL;
    CUBBY_AUTO_BUFFER cubby_buffer composed = cubby_buffer_init(HISTORY_MAX_FILE_BYTES);
    if (compose(request, before, !is_new, &composed, reply, error) < 0) {
        return cubby_error_prefix(error, "cannot edit %s", path);
    }
    cubby_text after = cubby_buffer_text(&composed);
    if (cubby_get_bool(request->data, "lint", false) && adds_errors(path, known, after, reply)) {
        return 0;
    }
    CUBBY_TRY(store(path, false, after, error));
    cubby_object_set_take(reply, "applied", cubby_bool(true));
    bool recorded = (known || is_new) && history_add(path, known, after);
    cubby_object_set_take(reply, "undoable", cubby_bool(recorded));
    return 0;
}

/* As UTF-8 if the bytes have a mark and convert; else as they are. */
static cubby_buffer readable(cubby_text bytes) {
    cubby_buffer text = cubby_buffer_init(MAX_TEXT_BYTES);
    if (charset_decode(charset_of(bytes, (charset){0}), bytes, &text, NULL) < 0) {
        cubby_buffer_clear(&text);
        cubby_buffer_append_text(&text, bytes);
    }
    return text;
}

int serve_undo(const file_request *request, cubby_value *reply, cubby_error *error) {
    const char *path = request->path;
    CUBBY_AUTO_CLOSE int lock = history_lock();
    CUBBY_AUTO_BUFFER cubby_buffer now = cubby_buffer_init(HISTORY_MAX_FILE_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer earlier = cubby_buffer_init(HISTORY_MAX_FILE_BYTES);
    history_entry entry = {0};
    CUBBY_TRY(load(path, &now, error));
    CUBBY_TRY(history_recall(path, cubby_buffer_text(&now), &earlier, &entry, error));
    if (entry.existed) {
        CUBBY_TRY(store(path, false, cubby_buffer_text(&earlier), error));
    } else if (unlink(path) < 0) {
        return cubby_fail_errno(error, "cannot remove %s", path);
    }
    unlink(entry.path);
    CUBBY_AUTO_BUFFER cubby_buffer from = readable(cubby_buffer_text(&now));
    CUBBY_AUTO_BUFFER cubby_buffer to = readable(cubby_buffer_text(&earlier));
    set_diff(reply, path, cubby_buffer_text(&from), cubby_buffer_text(&to));
    cubby_object_set_take(reply, "not_utf8",
                          cubby_bool(!cubby_text_is_utf8(cubby_buffer_text(&from)) ||
                                     !cubby_text_is_utf8(cubby_buffer_text(&to))));
    cubby_object_set_take(reply, "removed", cubby_bool(!entry.existed));
    return 0;
}
