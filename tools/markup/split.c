/* Cutting a passage into messages. Each is the longest start that fits once it is rendered, taken
 * back to the best place for a cut that is near. */
#include "tools/markup/passage.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>
#include <utf8proc.h>

#define MAX_BYTES_PER_UNIT 3
#define MAX_TEXT_BYTES (16 * CUBBY_MAX_MESSAGE_BYTES)
#define WORD_JOINER "\u2060"

size_t markup_measure(cubby_text text, markup_limits limits) {
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (!limits.counts_bytes) {
            size += byte >= 0xF0 ? 2 : (byte & 0xC0) != 0x80;
        } else {
            size += byte == '\n' || byte == '"' || byte == '\\' ? 2 : byte < ' ' ? 6 : 1;
        }
    }
    return size;
}

static cubby_text slice(const passage *whole, size_t start, size_t end) {
    return (cubby_text){whole->text.data + start, end - start};
}

/* `markup` may be NULL. */
static bool fits(const passage *whole, size_t start, size_t end, markup_limits limits,
                 cubby_value **markup) {
    size_t max = limits.max_text ?: MAX_TEXT_BYTES;
    size_t used = markup_measure(slice(whole, start, end), limits);
    CUBBY_AUTO_VALUE cubby_value *made = NULL;
    size_t room = whole->style == MARKUP_SPANS ? limits.max_spans ?: SIZE_MAX
                  : limits.counts_bytes        ? max
                                               : MAX_TEXT_BYTES;
    if (used > max || !passage_render(whole, start, end, room, &made) ||
        (limits.counts_bytes && used + markup_measure(cubby_as_text(made), limits) > max)) {
        return false;
    }
    if (markup) {
        *markup = CUBBY_MOVE(made);
    }
    return true;
}

/* It may be within a character. */
static size_t farthest_end(const passage *whole, size_t start, markup_limits limits) {
    size_t low = start, high = whole->text.size;
    high = limits.max_text ? MIN(high, start + limits.max_text * MAX_BYTES_PER_UNIT) : high;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (fits(whole, start, middle, limits, NULL)) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return low;
}

/* These give the last such place from `least` to `most`, or 0. A heading stays with its text. */
static size_t end_of_block(const passage *whole, size_t least, size_t most) {
    size_t end = 0;
    for (uint32_t i = passage_find(whole, least);
         i < passage_count(whole) && passage_mark(whole, i)->start <= most; i++) {
        const mark *one = passage_mark(whole, i);
        if (one->kind != MARK_LAYOUT || i == 0) {
            continue;
        }
        mark_kind outer =
            one->parent == NO_MARK ? MARK_BULLETS : passage_mark(whole, one->parent)->kind;
        uint32_t before = i - 1;
        while (before != one->parent && passage_mark(whole, before)->parent != one->parent) {
            before = passage_mark(whole, before)->parent;
        }
        if ((outer == MARK_BULLETS || outer == MARK_NUMBERS) &&
            passage_mark(whole, before)->kind != MARK_HEADING) {
            end = one->start;
        }
    }
    return end;
}

static size_t end_of_words(const passage *whole, size_t least, size_t most) {
    static const struct {
        const char *text;
        bool stays;
    } separators[] = {{"\n\n"}, {"\n"}, {"。", true}, {" "}, {"，", true}};
    for (size_t i = 0; i < CUBBY_COUNT(separators); i++) {
        size_t kept = separators[i].stays ? strlen(separators[i].text) : 0;
        for (size_t end = most; end >= least + kept; end--) {
            if (cubby_text_starts_with(slice(whole, end - kept, whole->text.size),
                                       separators[i].text)) {
                return end;
            }
        }
    }
    return 0;
}

/* If the first grapheme does not fit, whole characters; and at least one. */
static size_t end_of_grapheme(const passage *whole, size_t start, size_t most) {
    cubby_text rest = slice(whole, start, whole->text.size);
    utf8proc_int32_t last = (utf8proc_int32_t)cubby_text_next(&rest), state = 0;
    size_t grapheme = 0, character = whole->text.size - rest.size;
    for (size_t at = character; at <= most && rest.size > 0; at = whole->text.size - rest.size) {
        utf8proc_int32_t point = (utf8proc_int32_t)cubby_text_next(&rest);
        grapheme = utf8proc_grapheme_break_stateful(last, point, &state) ? at : grapheme;
        character = at;
        last = point;
    }
    return grapheme ?: character;
}

/* Moves `at` past the next message, and gives its text. A first line keeps its indent. */
static cubby_text take_piece(const passage *whole, size_t *at, markup_limits limits) {
    const char *text = whole->text.data;
    size_t size = whole->text.size, start = *at, first = *at;
    for (; first < size && isspace((unsigned char)text[first]); first++) {
        start = text[first] == '\n' ? first + 1 : start;
    }
    size_t end = size;
    if (first < size && ((limits.max_text && size - start > limits.max_text * MAX_BYTES_PER_UNIT) ||
                         !fits(whole, start, size, limits, NULL))) {
        size_t most = farthest_end(whole, start, limits);
        if (most < first + 4 && start < first) {
            most = farthest_end(whole, start = first, limits);
        }
        size_t half = start + (most - start) / 2;
        end = end_of_block(whole, MAX(first + 1, start + (most - start) / 3), most)
                  ?: end_of_words(whole, MAX(first + 1, half), most)
                     ?: end_of_grapheme(whole, first, most);
    }
    *at = end + (end < size && text[end] == ' ');
    while (end > start && isspace((unsigned char)text[end - 1])) {
        end--;
    }
    return slice(whole, start, end);
}

cubby_text markup_take_plain(cubby_text *text, markup_limits limits) {
    passage borrowed = {MARKUP_AS_WRITTEN, {(char *)text->data, text->size}};
    size_t at = 0;
    cubby_text piece = take_piece(&borrowed, &at, limits);
    *text = slice(&borrowed, at, text->size);
    return piece;
}

static cubby_value *valid_text(cubby_text text) {
    cubby_buffer valid = cubby_buffer_init(MAX_TEXT_BYTES);
    for (const char *nul; text.size > 0 && (nul = memchr(text.data, '\0', text.size));) {
        size_t size = (size_t)(nul - text.data);
        cubby_buffer_append_utf8(&valid, (cubby_text){text.data, size});
        cubby_buffer_append_string(&valid, "\ufffd");
        text = (cubby_text){nul + 1, text.size - size - 1};
    }
    cubby_buffer_append_utf8(&valid, text);
    return cubby_string_take(&valid);
}

cubby_value *markup_split(cubby_text markdown, markup_limits limits, size_t max_pieces) {
    CUBBY_AUTO_VALUE cubby_value *source = valid_text(cubby_text_skip_bom(markdown));
    AUTO_PASSAGE passage whole =
        passage_parse(cubby_as_text(source), limits.style, limits.is_literal);
    if (cubby_value_failed(source) || passage_failed(&whole)) {
        return cubby_string_take(&(cubby_buffer){.failure = CUBBY_NO_MEMORY});
    }
    cubby_value *pieces = cubby_array();
    for (size_t at = 0; at < whole.text.size && cubby_count(pieces) < max_pieces;) {
        cubby_text text = take_piece(&whole, &at, limits);
        size_t start = (size_t)(text.data - whole.text.data);
        cubby_value *markup = NULL;
        if (text.size > 0) {
            fits(&whole, start, start + text.size, limits, &markup);
            cubby_array_push_take(
                pieces, CUBBY_OBJECT_OF({"text", cubby_string_text(text)}, {"markup", markup}));
        }
    }
    return pieces;
}

cubby_value *markup_preview(cubby_text markdown, markup_limits limits, const char *ending) {
    if (limits.max_text) {
        /* So that the cost of a preview does not grow with the answer. */
        markdown = cubby_text_head_bytes(markdown, 4 * limits.max_text);
        limits.max_text -= MIN(2 * strlen(ending), limits.max_text - 1);
    }
    CUBBY_AUTO_VALUE cubby_value *pieces = markup_split(markdown, limits, 1);
    if (cubby_count(pieces) == 0) {
        return NULL;
    }
    cubby_value *piece = cubby_value_copy(cubby_at(pieces, 0));
    cubby_object_set_take(piece, "text",
                          cubby_string_printf("%s%s", cubby_get_text(piece, "text").data, ending));
    cubby_text html = cubby_get_text(piece, "markup");
    if (html.size > 0) {
        size_t end = html.size - (cubby_text_ends_with(html, "</p>") ? strlen("</p>") : 0);
        cubby_object_set_take(
            piece, "markup",
            cubby_string_printf("%.*s%s%s", (int)end, html.data, ending, html.data + end));
    }
    return piece;
}

/* Only spans say something that their text does not: addresses, and that a name is no mention. */
cubby_value *markup_flatten(cubby_text text, const cubby_value *markup) {
    cubby_buffer flat = cubby_buffer_init(MAX_TEXT_BYTES);
    for (size_t i = 0; i < text.size; i++) {
        cubby_buffer_append(&flat, text.data + i, 1);
        if (cubby_count(markup) > 0 && begins_mention(text, i)) {
            cubby_buffer_append_string(&flat, WORD_JOINER);
        }
    }
    for (size_t i = 0; i < cubby_count(markup); i++) {
        const char *address = cubby_get_string(cubby_at(markup, i), "url", NULL);
        if (address) {
            cubby_buffer_printf(&flat, "\n%s", address);
        }
    }
    return cubby_string_take(&flat);
}
