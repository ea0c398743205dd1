/* The tree is built from libyaml's events, so that a limit stops the parser where it is passed. */
#include "tools/cli/bot/document.h"

#include "tools/bot/libyaml.h"

#include <cubby/encoding.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
#define MAX_KEY_SHOWN 32
#define MAX_TEXT_BYTES (4 * DOCUMENT_MAX_BYTES) /* Of all scalars, with variables and aliases. */
#define QUOTE_IT                                                                             \
    "YAML gives a meaning to @, !, * and some other signs at the start of a value. Put the " \
    "value in quotes, as in \"@admin:example.org\", \"!room:example.org\" or \"*\""

typedef struct reader {
    document *document;
    cubby_text text;
    yaml_parser_t parser;
    yaml_event_t event;
    cubby_value *anchors; /* {NAME: {node, nodes, bytes, height}} */
    int64_t nodes, bytes, deepest;
} reader;

void document_fault(document *self, const cubby_value *node, const char *format, ...) {
    if (cubby_count(self->mistakes) == DOCUMENT_MAX_MISTAKES) {
        return;
    }
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(8192);
    if (self->name && cubby_get(node, "line")) {
        cubby_buffer_printf(&text, "%s:%d: ", self->name, (int)cubby_get_int(node, "line", 0));
    } else if (self->name) {
        cubby_buffer_printf(&text, "%s: ", self->name);
    }
    va_list arguments;
    va_start(arguments, format);
    cubby_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    cubby_array_push_take(self->mistakes, cubby_string_text(cubby_buffer_text(&text)));
}

static cubby_value *node_at(size_t line) {
    return CUBBY_OBJECT_OF({"line", cubby_int((int64_t)line + 1)});
}

/* A mistake after which nothing more is read. */
static int stop(reader *self, size_t line, const char *message) {
    CUBBY_AUTO_VALUE cubby_value *place = node_at(line);
    document_fault(self->document, place, "%s", message);
    return CUBBY_INVALID;
}

/* libyaml counts a mark's place in characters. */
static cubby_text text_at(const reader *self, yaml_mark_t mark) {
    size_t before = cubby_text_head_chars(self->text, mark.index).size;
    return (cubby_text){self->text.data + before, self->text.size - before};
}

static const char *advice_for(const reader *self) {
    const yaml_parser_t *parser = &self->parser;
    cubby_text here = text_at(self, parser->problem_mark);
    cubby_text start = parser->context ? text_at(self, parser->context_mark) : here;
    if (cubby_text_starts_with(here, "\t")) {
        return "YAML does not allow a tab here. Indent with spaces";
    }
    if (cubby_text_starts_with(here, "{") && here.data > self->text.data && here.data[-1] == '$') {
        return "between [ ] or { }, put a variable in quotes, as in \"${NAME}\"";
    }
    const char *wide =
        start.data <= here.data
            ? memmem(start.data, (size_t)(here.data - start.data), "：", strlen("："))
            : NULL;
    if (wide) {
        return "this line, or the one before it, has the wide colon ：. YAML needs : and a space";
    }
    bool has_sign = start.size > 0 && start.data[0] && strchr("@!*&%`", start.data[0]);
    return has_sign ? QUOTE_IT : NULL;
}

/* libyaml's words are constants, so they hold nothing of the file. */
static int stop_at_syntax(reader *self) {
    const yaml_parser_t *parser = &self->parser;
    if (parser->error == YAML_READER_ERROR) {
        size_t line = 0;
        for (size_t i = 0; i < parser->problem_offset && i < self->text.size; i++) {
            line += self->text.data[i] == '\n';
        }
        return stop(self, line, "this is not plain text in UTF-8. Save the file as UTF-8");
    }
    char message[512];
    int size = snprintf(message, sizeof message, "this is not valid YAML: %s",
                        parser->problem ?: "out of memory");
    if (parser->context) {
        snprintf(message + size, sizeof message - (size_t)size, ", %s from line %zu",
                 parser->context, parser->context_mark.line + 1);
    }
    return stop(self, parser->problem_mark.line, advice_for(self) ?: message);
}

static int next_event(reader *self) {
    libyaml.event_delete(&self->event);
    return libyaml.parser_parse(&self->parser, &self->event) ? 0 : stop_at_syntax(self);
}

static int count(reader *self, int64_t nodes, int64_t bytes, int64_t depth) {
    size_t line = self->event.start_mark.line;
    self->deepest = depth > self->deepest ? depth : self->deepest;
    if (depth > DOCUMENT_MAX_DEPTH) {
        return stop(self, line, "the file is nested more than 32 levels deep");
    }
    if ((self->nodes += nodes) > DOCUMENT_MAX_NODES) {
        return stop(self, line, "with its aliases, the file has more than 100,000 values");
    }
    return (self->bytes += bytes) > (int64_t)MAX_TEXT_BYTES
               ? stop(self, line, "with its aliases and variables, the file is over 4 MiB")
               : 0;
}

/* Takes ${NAME} off the front of `rest`. The value loses what a settings file leaves around it. */
static void append_variable(reader *self, const char **rest, const cubby_value *node,
                            cubby_value *names, cubby_buffer *out) {
    const char *start = *rest + strlen("${");
    size_t size = strspn(start, NAME_LETTERS "0123456789");
    *rest = start + size;
    if (strspn(start, NAME_LETTERS) == 0 || **rest != '}') {
        document_fault(self->document, node,
                       "a variable is written ${NAME}. For the signs themselves, write $${");
        return;
    }
    ++*rest;
    cubby_array_push_take(names, cubby_string_text((cubby_text){start, size}));
    const char *name = cubby_as_string(cubby_at(names, cubby_count(names) - 1), "");
    if (!getenv(name)) {
        document_fault(self->document, node, "the variable %.100s is not set", name);
    }
    cubby_buffer_append_text(out,
                             cubby_text_trim(cubby_text_skip_bom(cubby_text_of(getenv(name)))));
}

static int read_scalar(reader *self, cubby_value *node) {
    const char *rest = (const char *)self->event.data.scalar.value;
    bool plain = self->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (strlen(rest) != self->event.data.scalar.length) {
        return stop(self, self->event.start_mark.line, "a value cannot hold the character \\0");
    }
    if (plain && (!*rest || strcmp(rest, "~") == 0 || strcasecmp(rest, "null") == 0)) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *names = cubby_array();
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_TEXT_BYTES);
    while (*rest) {
        if (strncmp(rest, "${", 2) == 0) {
            append_variable(self, &rest, node, names, &out);
        } else {
            size_t skipped = strncmp(rest, "$${", 3) == 0;
            size_t size = 1 + strcspn(rest + skipped + 1, "$");
            cubby_buffer_append(&out, rest + skipped, size);
            rest += skipped + size;
        }
    }
    CUBBY_TRY(count(self, 0, (int64_t)(out.failure ? MAX_TEXT_BYTES + 1 : out.size), 0));
    cubby_object_set_take(node, "value", cubby_string_text(cubby_buffer_text(&out)));
    cubby_object_set_take(node, "plain", cubby_bool(plain));
    if (cubby_count(names) > 0) {
        cubby_object_set_take(node, "variables", CUBBY_MOVE(names));
    }
    return 0;
}

static int read_node(reader *self, int64_t depth, cubby_value **node);

/* A member has the line of its key. */
static int read_member(reader *self, int64_t depth, cubby_value *object) {
    size_t line = self->event.start_mark.line;
    if (self->event.type != YAML_SCALAR_EVENT) {
        return stop(self, line,
                    "a key must be a word. To have { or [ in a value, put it in quotes");
    }
    CUBBY_AUTO_VALUE cubby_value *key = cubby_string((const char *)self->event.data.scalar.value);
    cubby_text name = cubby_as_text(key);
    CUBBY_AUTO_VALUE cubby_value *member = NULL;
    CUBBY_TRY(count(self, 0, (int64_t)name.size, 0));
    CUBBY_TRY(next_event(self));
    CUBBY_TRY(read_node(self, depth, &member));
    cubby_object_set_take(member, "line", cubby_int((int64_t)line + 1));
    const cubby_value *earlier = cubby_get_text_key(object, name);
    if (earlier) {
        bool is_word = name.size <= MAX_KEY_SHOWN && !name.data[strspn(name.data, NAME_LETTERS)];
        document_fault(self->document, member, "%s is given twice; it is also on line %d",
                       is_word ? name.data : "this key", (int)cubby_get_int(earlier, "line", 0));
    } else {
        cubby_object_set_text_take(object, name, CUBBY_MOVE(member));
    }
    return 0;
}

static int read_container(reader *self, int64_t depth, cubby_value *node) {
    bool is_list = self->event.type == YAML_SEQUENCE_START_EVENT;
    CUBBY_AUTO_VALUE cubby_value *container = is_list ? cubby_array() : cubby_object();
    for (;;) {
        CUBBY_TRY(next_event(self));
        if (self->event.type == (is_list ? YAML_SEQUENCE_END_EVENT : YAML_MAPPING_END_EVENT)) {
            cubby_object_set_take(node, "value", CUBBY_MOVE(container));
            return 0;
        }
        cubby_value *item = NULL;
        CUBBY_TRY(is_list ? read_node(self, depth + 1, &item)
                          : read_member(self, depth + 1, container));
        if (item) {
            cubby_array_push_take(container, item);
        }
    }
}

static int read_alias(reader *self, int64_t depth, cubby_value **node) {
    const cubby_value *anchor = cubby_get(self->anchors, (char *)self->event.data.alias.anchor);
    if (!anchor) {
        return stop(self, self->event.start_mark.line, QUOTE_IT);
    }
    CUBBY_TRY(count(self, cubby_get_int(anchor, "nodes", 0), cubby_get_int(anchor, "bytes", 0),
                    depth + cubby_get_int(anchor, "height", 0)));
    *node = cubby_value_copy(cubby_get(anchor, "node"));
    return 0;
}

/* Reads the node that the current event starts. */
static int read_node(reader *self, int64_t depth, cubby_value **node) {
    if (self->event.type == YAML_ALIAS_EVENT) {
        return read_alias(self, depth, node);
    }
    /* A scalar, a sequence and a mapping all start with these two. */
    CUBBY_AUTO_VALUE cubby_value *anchor = cubby_string((char *)self->event.data.scalar.anchor);
    if (self->event.data.scalar.tag) {
        return stop(self, self->event.start_mark.line, QUOTE_IT);
    }
    int64_t nodes = self->nodes, bytes = self->bytes, deepest = self->deepest;
    self->deepest = 0;
    CUBBY_TRY(count(self, 1, 0, depth));
    CUBBY_AUTO_VALUE cubby_value *made = node_at(self->event.start_mark.line);
    CUBBY_TRY(self->event.type == YAML_SCALAR_EVENT ? read_scalar(self, made)
                                                    : read_container(self, depth, made));
    if (cubby_as_string(anchor, NULL)) {
        cubby_object_set_text_take(self->anchors, cubby_as_text(anchor),
                                   CUBBY_OBJECT_OF({"node", cubby_value_copy(made)},
                                                   {"nodes", cubby_int(self->nodes - nodes)},
                                                   {"bytes", cubby_int(self->bytes - bytes)},
                                                   {"height", cubby_int(self->deepest - depth)}));
    }
    *node = CUBBY_MOVE(made);
    return count(self, 0, 0, deepest);
}

static int read_stream(reader *self) {
    CUBBY_AUTO_VALUE cubby_value *root = NULL;
    do {
        CUBBY_TRY(next_event(self));
        if (self->event.type == YAML_DOCUMENT_START_EVENT) {
            CUBBY_AUTO_VALUE cubby_value *node = NULL;
            size_t line = self->event.start_mark.line;
            CUBBY_TRY(next_event(self));
            CUBBY_TRY(read_node(self, 1, &node));
            if (root && node_value(node)) {
                return stop(self, line, "a second document starts here. Remove the line of ---");
            }
            root = root ?: CUBBY_MOVE(node);
        }
    } while (self->event.type != YAML_STREAM_END_EVENT);
    self->document->root = root ? CUBBY_MOVE(root) : node_at(0);
    return 0;
}

document document_parse(const char *name, cubby_text text) {
    document made = {name, .mistakes = cubby_array()};
    reader self = {&made, cubby_text_skip_bom(text)};
    cubby_error error;
    if (text.size > DOCUMENT_MAX_BYTES) {
        document_fault(&made, NULL, "the file is over 1 MiB");
    } else if (libyaml_load(&error) < 0) {
        document_fault(&made, NULL, "%s", error.message);
    } else if (!libyaml.parser_initialize(&self.parser)) {
        document_fault(&made, NULL, "out of memory");
    } else {
        self.anchors = cubby_object();
        libyaml.parser_set_input_string(&self.parser, (const unsigned char *)(self.text.data ?: ""),
                                        self.text.size);
        read_stream(&self);
        libyaml.event_delete(&self.event);
        libyaml.parser_delete(&self.parser);
        cubby_value_free(self.anchors);
    }
    return made;
}

void document_clear(document *self) {
    cubby_value_clear(&self->root);
    cubby_value_clear(&self->mistakes);
}

const cubby_value *node_value(const cubby_value *node) {
    return cubby_get(node, "value");
}

cubby_value *node_to_json(const cubby_value *node) {
    const cubby_value *value = node_value(node);
    if (cubby_value_is(value, CUBBY_ARRAY) || cubby_value_is(value, CUBBY_OBJECT)) {
        bool is_list = cubby_value_is(value, CUBBY_ARRAY);
        cubby_value *made = is_list ? cubby_array() : cubby_object();
        for (size_t i = 0; i < cubby_count(value); i++) {
            cubby_value *member = node_to_json(cubby_at(value, i));
            is_list ? cubby_array_push_take(made, member)
                    : cubby_object_set_text_take(made, cubby_key_at(value, i), member);
        }
        return made;
    }
    const char *text = cubby_as_string(value, "");
    cubby_value *number = NULL;
    if (!cubby_get_bool(node, "plain", false)) {
        return cubby_value_ref(value);
    }
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0) {
        return cubby_bool(strcasecmp(text, "true") == 0);
    }
    return strspn(text, "-0123456789") > 0 &&
                   cubby_json_parse(cubby_as_text(value), &number, NULL) == 0
               ? number
               : cubby_value_ref(value);
}
