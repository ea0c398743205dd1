/* Writes the markers. */
#include "plugin/context/fence.h"

#include "plugin/context/inert.h"
#include "plugin/context/message.h"

#include <string.h>

#define MAX_ATTRIBUTE_CHARS 80
#define MAX_ID_BYTES 256

cubby_value *fence_part_take(const char *kind, cubby_value *text) {
    cubby_value *part = part_new_take(text);
    cubby_object_set_take(part, "fence", cubby_string(kind));
    return part;
}

cubby_value *fence_tagged_part_take(const char *kind, cubby_value *attributes, cubby_value *text) {
    cubby_value *part = fence_part_take(kind, text ? text : cubby_string(""));
    cubby_object_set_take(part, "attributes", attributes);
    return part;
}

cubby_value *fence_message_take(const char *kind, cubby_value *text) {
    if (cubby_text_trim(cubby_as_text(text)).size == 0) {
        cubby_value_free(text);
        return NULL;
    }
    return message_new_take("user", CUBBY_ARRAY_OF(fence_part_take(kind, text)));
}

/* Controls, line breaks, and what hides text or turns it round. Joiners belong to names. */
static bool is_unseen(uint32_t character) {
    static const uint32_t ranges[][2] = {{0, 0x1F},        {0x7F, 0x9F},      {0x200B, 0x200B},
                                         {0x200E, 0x200F}, {0x2028, 0x202E},  {0x2060, 0x206F},
                                         {0xFEFF, 0xFEFF}, {0xE0000, 0xE007F}};
    for (size_t i = 0; i < CUBBY_COUNT(ranges); i++) {
        if (character >= ranges[i][0] && character <= ranges[i][1]) {
            return true;
        }
    }
    return false;
}

/* What a model would take for the end of the value: straight, curly and wide double quotes. */
static bool is_quote(uint32_t character) {
    return character == '"' || (character >= 0x201C && character <= 0x201F) ||
           character == 0x2033 || character == 0xFF02;
}

/* No escapes: a small model would not undo them, and would see the value end early. */
void fence_append_name(cubby_buffer *out, cubby_text value) {
    static const char structure[] = "<>[]=\\", harmless[] = "()()-/";
    for (cubby_text rest = cubby_text_head_chars(value, MAX_ATTRIBUTE_CHARS); rest.size > 0;) {
        const char *start = rest.data;
        uint32_t character = cubby_text_next(&rest);
        if (is_unseen(character) || is_quote(character)) {
            cubby_buffer_append_string(out, is_quote(character) ? "'" : " ");
        } else if (strchr(structure, *start)) {
            cubby_buffer_append(out, &harmless[strchr(structure, *start) - structure], 1);
        } else {
            cubby_buffer_append_utf8(out, (cubby_text){start, (size_t)(rest.data - start)});
        }
    }
}

/* Two ids never look the same. */
static void append_id(cubby_buffer *out, cubby_text id) {
    for (size_t i = 0; i < id.size && i < MAX_ID_BYTES; i++) {
        unsigned char byte = (unsigned char)id.data[i];
        bool plain = byte > ' ' && byte < 0x7F && !strchr("\"<>[]\\%", byte);
        cubby_buffer_printf(out, plain ? "%c" : "%%%02X", byte);
    }
}

static void append_attributes(cubby_buffer *out, const cubby_value *attributes) {
    for (size_t i = 0; i < cubby_count(attributes); i++) {
        cubby_text key = cubby_key_at(attributes, i),
                   value = cubby_as_text(cubby_at(attributes, i));
        if (cubby_text_trim(value).size > 0) {
            cubby_buffer_printf(out, " %s=\"", key.data);
            (cubby_text_equals(key, "id") ? append_id : fence_append_name)(out, value);
            cubby_buffer_append_string(out, "\"");
        }
    }
}

bool fence_append_part(cubby_buffer *out, const cubby_value *part) {
    const char *kind = cubby_get_string(part, "fence", NULL);
    cubby_text text = cubby_get_text(part, "text");
    if (!kind) {
        return inert_append(out, text);
    }
    cubby_buffer_printf(out, "<chat:%s", kind);
    append_attributes(out, cubby_get(part, "attributes"));
    cubby_buffer_append_string(out, text.size > 0 ? ">" : "/>");
    bool marked = inert_append(out, text);
    if (text.size > 0) {
        cubby_buffer_printf(out, "</chat:%s>", kind);
    }
    return marked;
}

bool fence_append_content(cubby_buffer *out, const cubby_value *content) {
    bool marked = inert_append(out, cubby_as_text(content));
    size_t start = out->size;
    for (size_t i = 0; i < cubby_count(content); i++) {
        if (part_is(cubby_at(content, i), "text")) {
            cubby_buffer_append_string(out, out->size > start ? "\n" : "");
            marked |= fence_append_part(out, cubby_at(content, i));
        }
    }
    return marked;
}
