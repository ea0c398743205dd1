/* Published skills often have a head that is not valid YAML, such as a description with a colon
 * and no quotes. So a field that the whole head does not give is read from its own lines. */
#include "tools/bot/skills/skill_text.h"

#include "tools/bot/libyaml.h"

#include <string.h>
#include <strings.h>

#define WIDE_COLON "："

static cubby_text after(cubby_text text, size_t size) {
    return (cubby_text){text.data + size, text.size - size};
}

/* Takes a line, with its end, off the front. */
static cubby_text next_line(cubby_text *rest) {
    const char *end = memchr(rest->data, '\n', rest->size);
    cubby_text line = {rest->data, end ? (size_t)(end - rest->data) + 1 : rest->size};
    *rest = after(*rest, line.size);
    return line;
}

static bool is_fence(cubby_text line) {
    return cubby_text_starts_with(line, "---") && cubby_text_equals(cubby_text_trim(line), "---");
}

static int split(cubby_text text, cubby_text *head, cubby_text *body, cubby_error *error) {
    cubby_text rest = text;
    *head = cubby_text_of("");
    *body = text;
    if (!is_fence(next_line(&rest))) {
        return 0;
    }
    for (head->data = rest.data; rest.size > 0 && head->size <= SKILL_MAX_HEAD_BYTES;) {
        cubby_text line = next_line(&rest);
        if (is_fence(line)) {
            *body = cubby_text_trim(rest);
            return 0;
        }
        head->size += line.size;
    }
    return cubby_fail(error, CUBBY_INVALID,
                      "its front matter needs a second line of --- within 16 KiB");
}

static bool is_collection_start(yaml_event_type_t type) {
    return type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
}

/* The text at `key` in the top mapping. NULL if there is none, or if this is not YAML. */
static cubby_value *yaml_field(cubby_text yaml, const char *key) {
    yaml_parser_t parser;
    if (!libyaml.parser_initialize(&parser)) {
        return NULL;
    }
    libyaml.parser_set_input_string(&parser, (const unsigned char *)yaml.data, yaml.size);
    CUBBY_AUTO_VALUE cubby_value *found = NULL;
    yaml_event_t event;
    bool ended = false, is_wanted = false;
    for (int depth = 0, nodes = 0; !ended && libyaml.parser_parse(&parser, &event);) {
        const char *text =
            event.type == YAML_SCALAR_EVENT ? (const char *)event.data.scalar.value : NULL;
        if (depth == 1 && text && is_wanted && !found) {
            found = cubby_string(text);
        }
        if (depth == 1) {
            is_wanted = nodes++ % 2 == 0 && text && strcasecmp(text, key) == 0;
        }
        depth += is_collection_start(event.type);
        depth -= event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT;
        ended = event.type == YAML_STREAM_END_EVENT;
        libyaml.event_delete(&event);
    }
    libyaml.parser_delete(&parser);
    return ended ? CUBBY_MOVE(found) : NULL;
}

/* The size of `key` and its colon at the start of a line, or 0. */
static size_t label_size(cubby_text line, const char *key) {
    size_t size = strlen(key);
    if (line.size <= size || strncasecmp(line.data, key, size) != 0) {
        return 0;
    }
    return line.data[size] == ':'                                  ? size + 1
           : cubby_text_starts_with(after(line, size), WIDE_COLON) ? size + strlen(WIDE_COLON)
                                                                   : 0;
}

static cubby_value *field_on_its_own(cubby_text head, const char *key) {
    while (head.size > 0) {
        cubby_text entry = next_line(&head);
        size_t label = label_size(entry, key);
        if (label == 0) {
            continue;
        }
        while (head.size > 0 && strchr(" \t\r\n", head.data[0])) {
            entry.size += next_line(&head).size;
        }
        return yaml_field(entry, key) ?: cubby_string_text(after(entry, label));
    }
    return NULL;
}

static cubby_value *on_one_line(cubby_text text) {
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(SKILL_MAX_BYTES);
    for (size_t i = 0; i < text.size; i++) {
        if ((unsigned char)text.data[i] > ' ' && text.data[i] != '\x7f') {
            cubby_buffer_append(&line, &text.data[i], 1);
        } else if (line.size > 0 && line.data[line.size - 1] != ' ') {
            cubby_buffer_append(&line, " ", 1);
        }
    }
    return cubby_string_text(cubby_text_trim(
        cubby_text_head_chars(cubby_buffer_text(&line), SKILL_MAX_DESCRIPTION_CHARS)));
}

static cubby_value *field(cubby_text head, const char *key) {
    CUBBY_AUTO_VALUE cubby_value *found = yaml_field(head, key) ?: field_on_its_own(head, key);
    return on_one_line(cubby_as_text(found));
}

/* With the headings above it. */
static cubby_value *first_paragraph(cubby_text body) {
    cubby_text rest = body, taken = {body.data, 0};
    for (bool has_words = false; rest.size > 0;) {
        cubby_text line = next_line(&rest);
        bool is_words = cubby_text_trim(line).size > 0 && line.data[0] != '#';
        if (has_words && !is_words) {
            break;
        }
        has_words = is_words;
        taken.size += line.size;
    }
    while (cubby_text_starts_with(taken, "#")) {
        taken = after(taken, 1);
    }
    return on_one_line(taken);
}

static cubby_value *with_plain_line_ends(cubby_text text) {
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(SKILL_MAX_BYTES);
    while (text.size > 0) {
        cubby_text line = next_line(&text);
        bool is_crlf = cubby_text_ends_with(line, "\r\n");
        cubby_buffer_append(&out, line.data, line.size - (is_crlf ? 2 : 0));
        cubby_buffer_append_string(&out, is_crlf ? "\n" : "");
    }
    return cubby_string_text(cubby_buffer_text(&out));
}

int skill_text_parse(cubby_text text, cubby_value **skill, cubby_error *error) {
    if (!cubby_text_is_utf8(text) || cubby_text_has_nul(text)) {
        return cubby_fail(error, CUBBY_INVALID, "it is not text in UTF-8; save it as UTF-8");
    }
    text = cubby_text_trim(cubby_text_skip_bom(text));
    if (text.size == 0) {
        return cubby_fail(error, CUBBY_INVALID, "it is empty");
    }
    cubby_text head, body;
    CUBBY_TRY(libyaml_load(error));
    CUBBY_TRY(split(text, &head, &body, error));
    if (body.size == 0) {
        return cubby_fail(error, CUBBY_INVALID, "it has no instructions after its front matter");
    }
    CUBBY_AUTO_VALUE cubby_value *description = field(head, "description");
    CUBBY_AUTO_VALUE cubby_value *hidden = field(head, "disable-model-invocation");
    bool described = cubby_as_text(description).size > 0;
    *skill = CUBBY_OBJECT_OF(
        {"name", field(head, "name")},
        {"description", described ? CUBBY_MOVE(description) : first_paragraph(body)},
        {"instructions", with_plain_line_ends(body)}, {"described", cubby_bool(described)},
        {"hidden", cubby_bool(strcasecmp(cubby_as_string(hidden, ""), "true") == 0)});
    return 0;
}
