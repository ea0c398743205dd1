/* These look only at brackets, commas and strings. The parser judges the rest. */
#include "tools/bot/network/events.h"

#include <cubby/encoding.h>
#include <inttypes.h>
#include <string.h>

/* The string that stands for what was cut out, and the same as JSON. Nobody types it. */
#define CUT "\1cut"
#define CUT_JSON "\"\\u0001cut\""

enum {
    MAX_PART_DEPTH = 32,
    MAX_PART_VALUES = 5000,
};

/* Where the next bracket or comma outside a string is, or the text's size. */
static size_t next_mark(cubby_text json, size_t at) {
    for (bool in_string = false; at < json.size; at++) {
        char c = json.data[at];
        if (in_string) {
            in_string = c != '"';
            at += c == '\\';
        } else if (c == ',' || c == '{' || c == '[' || c == '}' || c == ']') {
            return at;
        } else {
            in_string = c == '"';
        }
    }
    return json.size;
}

/* Of the containers that lie inside `outer` others. An absurd one has room for the word. */
static void cut_absurd(cubby_buffer *json, int outer) {
    cubby_text text = cubby_buffer_text(json);
    size_t start = 0, values = 0;
    bool is_absurd = false;
    int64_t depth = -outer;
    for (size_t at = 0; (at = next_mark(text, at)) < text.size; at++) {
        char c = text.data[at];
        if (c != '}' && c != ']') {
            if (c != ',' && ++depth == 1) {
                start = at, values = 0, is_absurd = false;
            }
            is_absurd |= ++values > MAX_PART_VALUES || depth > MAX_PART_DEPTH;
        } else if (depth-- == 1 && is_absurd) {
            memset(json->data + start, ' ', at + 1 - start);
            memcpy(json->data + start, CUT_JSON, sizeof CUT_JSON - 1);
        }
    }
}

/* The inner level is first, so that what is sound beside it can still say whom a message is for. */
int events_parse(cubby_buffer *json, int event_depth, cubby_value **value, cubby_error *error) {
    if (event_depth > 0) {
        cut_absurd(json, event_depth + 1);
        cut_absurd(json, event_depth);
    }
    return cubby_json_parse(cubby_buffer_text(json), value, error);
}

bool events_was_cut(const cubby_value *member) {
    bool found = cubby_text_equals(cubby_as_text(member), CUT);
    for (size_t i = 0; i < cubby_count(member); i++) {
        found |= cubby_text_equals(cubby_as_text(cubby_at(member, i)), CUT);
    }
    return found;
}

cubby_value *events_read_start(cubby_text json, int depth) {
    char open[MAX_PART_DEPTH], kept[MAX_PART_DEPTH];
    int level = 0, kept_level = 0;
    size_t end = 0, marks = 0;
    for (size_t at = 0; (at = next_mark(json, at)) < json.size && level < MAX_PART_DEPTH &&
                        level >= 0 && marks++ < MAX_PART_VALUES;
         at++) {
        char c = json.data[at];
        if (c == '{' || c == '[') {
            open[level++] = c == '{' ? '}' : ']';
        } else if (c != ',') {
            level--;
        } else if (level <= depth) {
            end = at, kept_level = level;
            memcpy(kept, open, (size_t)level);
        }
    }
    CUBBY_AUTO_BUFFER cubby_buffer start = cubby_buffer_init(end + MAX_PART_DEPTH);
    cubby_buffer_append(&start, json.data, end);
    while (kept_level > 0) {
        cubby_buffer_append(&start, &kept[--kept_level], 1);
    }
    cubby_value *value = NULL;
    cubby_json_parse(cubby_buffer_text(&start), &value, NULL);
    return value;
}

bool event_has(const cubby_value *event, const char *path, const char *text) {
    return cubby_text_equals(cubby_as_text(cubby_get_path(event, path)), text);
}

cubby_value *event_with_take(cubby_value *object, cubby_value *more) {
    cubby_object_merge(object, more);
    cubby_value_free(more);
    return object;
}

cubby_value *event_id_of(int64_t number) {
    return number ? cubby_string_printf("%" PRId64, number) : NULL;
}

cubby_value *event_ms_of(int64_t seconds) {
    return seconds > 0 && seconds < INT64_MAX / 1000 ? cubby_int(seconds * 1000) : NULL;
}
