/* Changing a file's text, and taking a change back. */
#include "box/init/files/diff.h"
#include "box/init/files/history.h"
#include "box/init/files/lint.h"
#include "box/init/files/operations.h"
#include "box/init/files/splice.h"
#include "box/init/files/wire.h"

static int load(const char *path, cubby_buffer *text, cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd = -1;
    struct stat status;
    CUBBY_TRY(place_open_file(path, 0, &fd, &status, error));
    return fd_read_all(fd, text, cubby_wait_forever(), path, error);
}

static int store(const char *path, cubby_text text, cubby_error *error) {
    AUTO_UPLOAD upload upload = UPLOAD_NONE;
    CUBBY_TRY(upload_begin(&upload, &(upload_target){path}, error));
    CUBBY_TRY(upload_write(&upload, text, error));
    return upload_finish(&upload, error);
}

static void set_diff(cubby_value *reply, const char *path, cubby_text before, cubby_text after) {
    CUBBY_AUTO_BUFFER cubby_buffer diff = cubby_buffer_init(FILE_WIRE_MAX_DIFF_BYTES);
    diff_append(&diff, path, before, after);
    cubby_object_set_take(reply, "diff", cubby_string_take(&diff));
}

static int compose(const cubby_value *data, cubby_text before, bool existed, cubby_buffer *after,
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
    } else if (!existed || cubby_get_bool(data, "whole", false)) {
        cubby_buffer_append_text(after, new_text);
    } else {
        return cubby_fail(error, CUBBY_INVALID,
                          "old_string is empty: give it, or start_line and end_line");
    }
    return cubby_buffer_check(after, "the edited file", error);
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
    if (compose(request->data, before, !is_new, &composed, error) < 0) {
        return cubby_error_prefix(error, "cannot edit %s", path);
    }
    cubby_text after = cubby_buffer_text(&composed);
    set_diff(reply, path, before, after);
    if (cubby_get_bool(request->data, "lint", false) && adds_errors(path, known, after, reply)) {
        return 0;
    }
    CUBBY_TRY(store(path, after, error));
    cubby_object_set_take(reply, "applied", cubby_bool(true));
    bool recorded = (known || is_new) && history_add(path, known, after);
    cubby_object_set_take(reply, "undoable", cubby_bool(recorded));
    return 0;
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
        CUBBY_TRY(store(path, cubby_buffer_text(&earlier), error));
    } else if (unlink(path) < 0) {
        return cubby_fail_errno(error, "cannot remove %s", path);
    }
    unlink(entry.path);
    set_diff(reply, path, cubby_buffer_text(&now), cubby_buffer_text(&earlier));
    cubby_object_set_take(reply, "removed", cubby_bool(!entry.existed));
    return 0;
}
