/* A call is copied up to the first bracket that cannot be right, and closed there. Nothing but
 * brackets and tags may follow before the next one, so no value is ever guessed or left out. */
#include "tools/model/broken_calls.h"

#include <cubby/encoding.h>
#include <string.h>

static bool is_one_of(char letter, const char *set) {
    return letter != '\0' && strchr(set, letter);
}

/* Copies a string from its opening quote, escaping raw line breaks. False if it has no end. */
static bool copy_string(const char **at, const char *end, cubby_buffer *json) {
    cubby_buffer_append(json, (*at)++, 1);
    for (; *at < end && **at != '"'; (*at)++) {
        if (**at == '\\' && *at + 1 < end) {
            cubby_buffer_append(json, (*at)++, 2);
        } else if ((unsigned char)**at < ' ') {
            cubby_buffer_printf(json, "\\u%04x", (unsigned)**at);
        } else {
            cubby_buffer_append(json, *at, 1);
        }
    }
    return *at < end && cubby_buffer_append(json, (*at)++, 1) == 0;
}

/* Takes the object that starts at `*at`. */
static cubby_value *take_object(const char **at, const char *end) {
    CUBBY_AUTO_BUFFER cubby_buffer json = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    char closers[CUBBY_MAX_DEPTH];
    size_t depth = 0;
    do {
        char letter = **at;
        if (letter == '"') {
            if (!copy_string(at, end, &json)) {
                return NULL;
            }
            continue;
        }
        cubby_text so_far = cubby_text_trim(cubby_buffer_text(&json));
        if (letter == '{' && depth > 0 && closers[depth - 1] == '}' &&
            cubby_text_ends_with(so_far, ",")) {
            cubby_buffer_truncate(&json, so_far.size - 1); /* The next call begins. */
            break;
        }
        if (is_one_of(letter, "{[")) {
            if (depth == sizeof closers) {
                return NULL;
            }
            closers[depth++] = letter == '{' ? '}' : ']';
        } else if (depth > 0 && letter == closers[depth - 1]) {
            depth--;
        } else if (is_one_of(letter, "}]<`")) {
            break;
        }
        cubby_buffer_append(&json, &letter,
                            !is_one_of(letter, " \t\r\n") || so_far.size == json.size);
        (*at)++;
    } while (depth > 0 && *at < end);
    cubby_text copied = cubby_text_trim(cubby_buffer_text(&json));
    if (copied.size == 0 || is_one_of(copied.data[copied.size - 1], "{[,:")) {
        return NULL;
    }
    while (depth > 0) {
        cubby_buffer_append(&json, &closers[--depth], 1);
    }
    cubby_value *object = NULL;
    return json.failure || cubby_json_parse(cubby_buffer_text(&json), &object, NULL) < 0 ? NULL
                                                                                         : object;
}

static const char *skip_gap(const char *at, const char *end) {
    for (; at < end; at++) {
        const char *tag_end = *at == '<' ? memchr(at, '>', (size_t)(end - at)) : NULL;
        if (tag_end && !memchr(at, '"', (size_t)(tag_end - at))) {
            at = tag_end;
        } else if (!is_one_of(*at, "[]},` \t\r\n")) {
            break;
        }
    }
    return at;
}

cubby_value *broken_calls_mend(cubby_text text) {
    /* U+FFFD stands where a server has lost a character. */
    if (text.size == 0 || memmem(text.data, text.size, "\xEF\xBF\xBD", 3)) {
        return NULL;
    }
    CUBBY_AUTO_VALUE cubby_value *calls = cubby_array();
    const char *at = memchr(text.data, '{', text.size), *end = text.data + text.size;
    for (; at && at < end && *at == '{'; at = skip_gap(at, end)) {
        CUBBY_AUTO_VALUE cubby_value *call = take_object(&at, end);
        const cubby_value *arguments = cubby_get(call, "arguments");
        arguments = arguments ? arguments : cubby_get(call, "parameters");
        if (cubby_count(call) != 2 || cubby_get_text(call, "name").size == 0 ||
            !cubby_value_is(arguments, CUBBY_OBJECT)) {
            return NULL;
        }
        cubby_array_push_take(calls,
                              CUBBY_OBJECT_OF({"name", cubby_value_ref(cubby_get(call, "name"))},
                                              {"arguments", cubby_value_ref(arguments)}));
    }
    return at == end ? CUBBY_MOVE(calls) : NULL;
}
