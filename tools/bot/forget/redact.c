/* The shapes are those of host/turn/words.c and background.c, and of the agent's state. */
#include "tools/bot/forget/redact.h"

#include "tools/host/store/history.h"

#include <ctype.h>
#include <cubby/encoding.h>
#include <string.h>

#define GONE "[forgotten]"
#define AUTHOR_CHARS 64 /* A note keeps so much of an id. */

/* A platform gives an answer back without its markup, and perhaps cut. So a quotation is known by
 * this many letters from its middle. */
#define SAMPLE_BYTES 40
#define LEAST_SAMPLE_BYTES 4

redaction redaction_init(const char *person) {
    return (redaction){person, cubby_object(), cubby_buffer_init(4 * CUBBY_MAX_MESSAGE_BYTES)};
}

void redaction_clear(redaction *self) {
    cubby_value_clear(&self->events);
    cubby_buffer_clear(&self->answers);
}

static void append_letters(cubby_buffer *out, cubby_text text) {
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        cubby_buffer_append(out, &byte, byte >= 0x80 || isalnum(byte));
    }
}

void redaction_add(redaction *self, const char *event, const cubby_value *message) {
    cubby_object_set_take(self->events, event, cubby_bool(true));
    if (!cubby_text_equals(cubby_get_text(message, "role"), "user")) {
        CUBBY_AUTO_VALUE cubby_value *text = message_text(message);
        append_letters(&self->answers, cubby_as_text(text));
        cubby_buffer_append_string(&self->answers, " ");
    }
}

static const char *find(cubby_text text, cubby_text wanted) {
    return text.size ? memmem(text.data, text.size, wanted.data, wanted.size) : NULL;
}

/* On QQ an answer begins with a mention of whom it is for. */
static bool is_answer(const redaction *self, cubby_text quoted) {
    const char *space = quoted.data[0] == '@' ? memchr(quoted.data, ' ', quoted.size) : NULL;
    if (space) {
        size_t size = (size_t)(space - quoted.data);
        if (cubby_text_equals((cubby_text){quoted.data + 1, size - 1}, self->person)) {
            return true;
        }
        quoted = (cubby_text){space, quoted.size - size};
    }
    CUBBY_AUTO_BUFFER cubby_buffer letters = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    append_letters(&letters, quoted);
    size_t size = letters.size < SAMPLE_BYTES ? letters.size : SAMPLE_BYTES;
    return size >= LEAST_SAMPLE_BYTES &&
           find(cubby_buffer_text(&self->answers),
                (cubby_text){letters.data + (letters.size - size) / 2, size});
}

/* The bot's own messages are quoted with an empty id. */
static bool is_their_part(const redaction *self, const cubby_value *part) {
    bool is_fenced = cubby_text_equals(cubby_get_text(part, "fence"), "quote");
    const cubby_value *quoted = cubby_get(part, is_fenced ? "attributes" : "quote");
    cubby_text id = cubby_get_text(quoted ?: cubby_get(part, "mention"), "id");
    return cubby_text_equals(id, self->person) ||
           (quoted && id.size == 0 && is_answer(self, cubby_get_text(part, "text")));
}

static cubby_text author_of(const redaction *self) {
    return cubby_text_head_chars(cubby_text_of(self->person), AUTHOR_CHARS);
}

/* A record of work or of a file, a running command, or a note. */
static bool is_their_item(const redaction *self, const cubby_value *item) {
    const cubby_value *authors = cubby_get(item, "by");
    cubby_text event = cubby_get_text(item, "event");
    return (event.size > 0 && cubby_get_text_key(self->events, event)) ||
           cubby_text_equals(cubby_as_text(authors), self->person) ||
           (cubby_count(authors) == 1 && cubby_get_text_key(authors, author_of(self)));
}

static bool has_quoted(cubby_text line, const char *before, cubby_text id) {
    CUBBY_AUTO_VALUE cubby_value *string = cubby_string_text(id);
    CUBBY_AUTO_BUFFER cubby_buffer wanted = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_string(&wanted, before);
    return cubby_json_write(&wanted, string, NULL) == 0 && find(line, cubby_buffer_text(&wanted));
}

/* A line of a group's talk, or of a list of notes. */
static bool is_their_line(const redaction *self, cubby_text line) {
    return (find(line, cubby_text_of("{\"by\":")) &&
            has_quoted(line, ",\"id\":", cubby_text_of(self->person))) ||
           (isdigit((unsigned char)line.data[0]) && has_quoted(line, "\", id ", author_of(self)));
}

/* A model is shown a mention as @"NAME" (id ID), where the name has no quotes, or as @(id ID). */
static void append_line(const redaction *self, cubby_buffer *out, cubby_text line) {
    CUBBY_AUTO_VALUE cubby_value *mark = cubby_string_printf("(id %s)", self->person);
    for (const char *at; (at = find(line, cubby_as_text(mark)));) {
        size_t size = (size_t)(at - line.data), used = size + cubby_as_text(mark).size;
        bool has_name = cubby_text_ends_with((cubby_text){line.data, size}, "\" ");
        const char *name = has_name ? memrchr(line.data, '"', size - 2) : NULL;
        cubby_buffer_append(out, line.data, name ? (size_t)(name - line.data) : size);
        cubby_buffer_append_string(out, GONE);
        line = (cubby_text){line.data + used, line.size - used};
    }
    cubby_buffer_append_text(out, line);
}

static cubby_value *redact_text(const redaction *self, cubby_text text) {
    cubby_buffer out = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    while (text.size > 0) {
        const char *end = memchr(text.data, '\n', text.size);
        cubby_text line = {text.data, end ? (size_t)(end - text.data) + 1 : text.size};
        if (is_their_line(self, line)) {
            cubby_buffer_append_string(&out, end ? GONE "\n" : GONE);
        } else {
            append_line(self, &out, line);
        }
        text = (cubby_text){text.data + line.size, text.size - line.size};
    }
    return cubby_string_take(&out);
}

static cubby_value *redact_array(const redaction *self, const cubby_value *array) {
    cubby_value *kept = cubby_array();
    for (size_t i = 0; i < cubby_count(array); i++) {
        const cubby_value *item = cubby_at(array, i);
        if (is_their_part(self, item)) {
            cubby_array_push_take(kept, CUBBY_OBJECT_OF({"type", cubby_string("text")},
                                                        {"text", cubby_string(GONE " ")}));
        } else if (!is_their_item(self, item)) {
            cubby_array_push_take(kept, redact(self, item));
        }
    }
    return kept;
}

/* A note of several authors loses only this one. */
static cubby_value *redact_object(const redaction *self, const cubby_value *object) {
    cubby_value *kept = cubby_object();
    for (size_t i = 0; i < cubby_count(object); i++) {
        cubby_value *member = redact(self, cubby_at(object, i));
        if (cubby_text_equals(cubby_key_at(object, i), "by") &&
            cubby_value_is(member, CUBBY_OBJECT)) {
            CUBBY_AUTO_VALUE cubby_value *author = cubby_string_text(author_of(self));
            cubby_object_remove(member, cubby_as_string(author, ""));
        }
        cubby_object_set_text_take(kept, cubby_key_at(object, i), member);
    }
    return kept;
}

cubby_value *redact(const redaction *self, const cubby_value *value) {
    switch (cubby_value_type(value)) {
    case CUBBY_STRING:
        return redact_text(self, cubby_as_text(value));
    case CUBBY_ARRAY:
        return redact_array(self, value);
    case CUBBY_OBJECT:
        return redact_object(self, value);
    default:
        return cubby_value_ref(value);
    }
}
