/* Replacing one run of text. A model sees and writes "\n" whatever the file has, so the search
 * ignores the style of line endings, unless the text to find itself holds a "\r". */
#include "box/init/files/splice.h"

#include <string.h>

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

int splice_text(cubby_buffer *out, cubby_text text, span within, cubby_text old_text,
                cubby_text new_text, cubby_error *error) {
    bool exact = memchr(old_text.data, '\r', old_text.size);
    cubby_text part = {text.data + within.start, within.end - within.start};
    span old = {0};
    CUBBY_TRY((exact ? find_once : find_in_any_style)(part, old_text, &old, error));
    old = (span){within.start + old.start, within.start + old.end};
    cubby_buffer_append(out, text.data, old.start);
    if (exact) {
        cubby_buffer_append_text(out, new_text);
    } else {
        append_in_style(out, text, old, new_text);
    }
    cubby_buffer_append(out, text.data + old.end, text.size - old.end);
    return 0;
}

/* Moves past `count` lines, and gives how many there were. */
static int64_t skip_lines(cubby_text text, size_t *at, int64_t count) {
    int64_t skipped = 0;
    for (; skipped < count && *at < text.size; skipped++) {
        const char *newline = memchr(text.data + *at, '\n', text.size - *at);
        *at = newline ? (size_t)(newline - text.data) + 1 : text.size;
    }
    return skipped;
}

int span_of_lines(cubby_text text, int64_t start_line, int64_t end_line, span *lines,
                  cubby_error *error) {
    size_t at = text.size - cubby_text_skip_bom(text).size;
    int64_t above = skip_lines(text, &at, start_line < 0 ? INT64_MAX : start_line - 1);
    if (above < start_line - 1) {
        return cubby_fail(error, CUBBY_INVALID, "start_line is %lld, and the file has %lld line%s",
                          (long long)start_line, (long long)above, above == 1 ? "" : "s");
    }
    lines->start = at;
    skip_lines(text, &at, end_line < 0 ? INT64_MAX : end_line - above);
    lines->end = at;
    return 0;
}

void splice_lines(cubby_buffer *out, cubby_text text, span lines, cubby_text new_text) {
    static const cubby_text newline = {"\n", 1};
    cubby_text above = cubby_text_skip_bom((cubby_text){text.data, lines.start});
    cubby_buffer_append(out, text.data, lines.start);
    if (new_text.size > 0) {
        if (above.size > 0 && !cubby_text_ends_with(above, "\n")) {
            append_in_style(out, text, lines, newline);
        }
        append_in_style(out, text, lines, new_text);
        bool was_ended = lines.end < text.size || cubby_text_ends_with(text, "\n");
        if (was_ended && !cubby_text_ends_with(new_text, "\n")) {
            append_in_style(out, text, lines, newline);
        }
    }
    cubby_buffer_append(out, text.data + lines.end, text.size - lines.end);
}

void spans_that_differ(cubby_text before, cubby_text after, span *removed, span *added) {
    size_t shorter = before.size < after.size ? before.size : after.size;
    size_t head = 0;
    size_t tail = 0;
    while (head < shorter && before.data[head] == after.data[head]) {
        head++;
    }
    while (tail < shorter - head &&
           before.data[before.size - tail - 1] == after.data[after.size - tail - 1]) {
        tail++;
    }
    *removed = (span){head, before.size - tail};
    *added = (span){head, after.size - tail};
}
