/* Sizes are counted here as a platform counts them, and not by the code under test. */
#include "tests/unit/support/markup_rules.h"

#include <ctype.h>
#include <cubby/encoding.h>
#include <string.h>

#define MAX_TAGS 80

static int64_t units_of(cubby_text text) {
    int64_t units = 0;
    while (text.size > 0) {
        units += cubby_text_next(&text) > 0xFFFF ? 2 : 1;
    }
    return units;
}

static size_t json_bytes_of(const cubby_value *string) {
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(string);
    return cubby_value_is(string, CUBBY_STRING) ? cubby_as_text(json).size - 2 : 0;
}

static bool is_web_address(const char *address) {
    return strncasecmp(address, "http://", 7) == 0 || strncasecmp(address, "https://", 8) == 0;
}

static const char *check_html(const char *html) {
    static const char known[] = " p h1 h2 h3 h4 h5 h6 blockquote ul ol li pre code table tr th td"
                                " strong em del a br hr ";
    const char *open[MAX_TAGS];
    size_t depth = 0;
    for (const char *tag = html; (tag = strchr(tag, '<'));) {
        bool closes = *++tag == '/';
        const char *name = tag + closes;
        size_t size = strcspn(name, " >");
        const char *found = memmem(known, sizeof known, name, size);
        if (!found || size == 0 || depth == MAX_TAGS) {
            return "only known tags";
        }
        if (strncmp(tag, "a ", 2) == 0 && !is_web_address(tag + strlen("a href=\""))) {
            return "only safe links";
        }
        if (closes && (depth == 0 || strncmp(open[--depth], name, size) != 0)) {
            return "tags nest";
        }
        if (!closes && strncmp(name, "br>", 3) != 0 && strncmp(name, "hr>", 3) != 0) {
            open[depth++] = name;
        }
    }
    return depth ? "tags are closed" : NULL;
}

static const char *check_spans(const cubby_value *spans, int64_t units) {
    for (size_t i = 0; i < cubby_count(spans); i++) {
        const cubby_value *span = cubby_at(spans, i);
        int64_t start = cubby_get_int(span, "offset", -1);
        int64_t end = start + cubby_get_int(span, "length", 0);
        if (start < 0 || end <= start || end > units) {
            return "spans are within the text";
        }
        if (!is_web_address(cubby_get_string(span, "url", "http://"))) {
            return "only safe links";
        }
        for (size_t j = 0; j < i; j++) {
            int64_t outer = cubby_get_int(cubby_at(spans, j), "offset", 0) +
                            cubby_get_int(cubby_at(spans, j), "length", 0);
            if (start < outer && end > outer) {
                return "spans nest";
            }
        }
    }
    return NULL;
}

static const char *check_piece(const cubby_value *piece, markup_limits limits) {
    const cubby_value *markup = cubby_get(piece, "markup");
    cubby_text text = cubby_get_text(piece, "text");
    size_t size = limits.counts_bytes
                      ? json_bytes_of(cubby_get(piece, "text")) + json_bytes_of(markup)
                      : (size_t)units_of(text);
    if (cubby_text_trim(text).size == 0 || !cubby_text_is_utf8(text) || cubby_text_has_nul(text)) {
        return "a piece is text, and not blank";
    }
    if (size > limits.max_text || (limits.max_spans && cubby_count(markup) > limits.max_spans)) {
        return "a piece fits";
    }
    return limits.style == MARKUP_HTML ? check_html(cubby_as_text(markup).data)
                                       : check_spans(markup, units_of(text));
}

static void append_visible(cubby_buffer *out, const cubby_value *pieces) {
    for (size_t i = 0; i < cubby_count(pieces); i++) {
        cubby_text text = cubby_get_text(cubby_at(pieces, i), "text");
        for (size_t at = 0; at < text.size; at++) {
            cubby_buffer_append(out, text.data + at, !isspace((unsigned char)text.data[at]));
        }
    }
}

const char *markup_broken_rule(cubby_text markdown, markup_limits limits) {
    CUBBY_AUTO_VALUE cubby_value *pieces = markup_split(markdown, limits, SIZE_MAX);
    CUBBY_AUTO_VALUE cubby_value *whole = markup_split(markdown, (markup_limits){limits.style}, 2);
    if (cubby_value_failed(pieces) || cubby_count(whole) > 1) {
        return "it is split, and only by a limit";
    }
    if (cubby_count(pieces) == 0 && cubby_text_trim(cubby_text_skip_bom(markdown)).size > 0) {
        return "something arrives";
    }
    for (size_t i = 0; i < cubby_count(pieces); i++) {
        const char *broken = check_piece(cubby_at(pieces, i), limits);
        if (broken) {
            return broken;
        }
    }
    CUBBY_AUTO_BUFFER cubby_buffer joined = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer uncut = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    append_visible(&joined, pieces);
    append_visible(&uncut, whole);
    return cubby_text_equals(cubby_buffer_text(&joined), cubby_buffer_text(&uncut).data)
               ? NULL
               : "splitting loses only white space";
}
