/* An edit replaces one run of text, so its diff needs no search: only the lines around that run. */
#include "box/init/files/diff.h"

#include "box/init/files/splice.h"

#include <string.h>

#define CONTEXT_LINES 3
#define MAX_SIDE_BYTES 4000
#define MAX_LINE_CHARS 500

static size_t line_start(cubby_text text, size_t at) {
    const char *newline = memrchr(text.data, '\n', at);
    return newline ? (size_t)(newline - text.data) + 1 : 0;
}

static size_t line_end(cubby_text text, size_t at) {
    const char *newline = memchr(text.data + at, '\n', text.size - at);
    return newline ? (size_t)(newline - text.data) + 1 : text.size;
}

static size_t count_lines(cubby_text text, span lines) {
    size_t count = 0;
    for (size_t at = lines.start; at < lines.end; at = line_end(text, at)) {
        count++;
    }
    return count;
}

static void append_lines(cubby_buffer *out, char sign, cubby_text text, span lines) {
    size_t limit = out->size + MAX_SIDE_BYTES;
    for (; lines.start < lines.end; lines.start = line_end(text, lines.start)) {
        if (out->size > limit) {
            cubby_buffer_printf(out, "%c... [%zu more lines]\n", sign, count_lines(text, lines));
            return;
        }
        cubby_text line = {text.data + lines.start, line_end(text, lines.start) - lines.start};
        bool ended = cubby_text_ends_with(line, "\n");
        line.size -= cubby_text_ends_with(line, "\r\n") ? 2 : ended;
        cubby_text shown = cubby_text_head_chars(line, MAX_LINE_CHARS);
        cubby_buffer_append(out, &sign, 1);
        cubby_buffer_append_utf8(out, shown);
        cubby_buffer_append_string(out, shown.size < line.size ? "...\n" : "\n");
        cubby_buffer_append_string(out, ended ? "" : "\\ No newline at end of file\n");
    }
}

void diff_append(cubby_buffer *out, const char *path, cubby_text before, cubby_text after) {
    span removed;
    span added;
    spans_that_differ(before, after, &removed, &added);
    if (removed.start == removed.end && added.start == added.end) {
        return;
    }
    if (cubby_text_has_nul(before) || cubby_text_has_nul(after)) {
        cubby_buffer_printf(out, "Binary file %s differs\n", path);
        return;
    }
    removed.start = added.start = line_start(before, removed.start);
    /* A new line that begins as the next one does would otherwise take that one with it. */
    while (removed.end > removed.start && added.end > added.start &&
           before.data[removed.end - 1] == after.data[added.end - 1]) {
        removed.end--;
        added.end--;
    }
    if (line_start(before, removed.end) != removed.end ||
        line_start(after, added.end) != added.end) {
        removed.end = line_end(before, removed.end);
        added.end = line_end(after, added.end);
    }
    span above = {removed.start, removed.start};
    span below = {removed.end, removed.end};
    for (int i = 0; i < CONTEXT_LINES; i++) {
        above.start = above.start > 0 ? line_start(before, above.start - 1) : 0;
        below.end = line_end(before, below.end);
    }
    size_t skipped = count_lines(before, (span){0, above.start});
    size_t context = count_lines(before, above) + count_lines(before, below);
    size_t old_count = context + count_lines(before, removed);
    size_t new_count = context + count_lines(after, added);
    cubby_buffer_printf(out, "--- %s\n+++ %s\n@@ -%zu,%zu +%zu,%zu @@\n", path, path,
                        skipped + (old_count > 0), old_count, skipped + (new_count > 0), new_count);
    append_lines(out, ' ', before, above);
    append_lines(out, '-', before, removed);
    append_lines(out, '+', after, added);
    append_lines(out, ' ', before, below);
}
