/* Values as JSON. They go straight into the buffer: json-c would first build a tree of its own,
 * which costs more than the rest of a small turn, and holds a large value three times. */
#include "sdk/core/codec_limits.h"

#include <cubby/encoding.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static void write_byte(cubby_buffer *out, char byte) {
    codec_append(out, &byte, 1);
}

/* With the fewest digits that read back as the same number. */
static void write_float(cubby_buffer *out, double number) {
    char digits[40];
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, number);
        if (strtod(digits, NULL) == number) {
            break;
        }
    }
    cubby_buffer_printf(out, "%s%s", digits, strpbrk(digits, ".e") ? "" : ".0");
}

static void write_string(cubby_buffer *out, cubby_text text) {
    static const char short_forms[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                       ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
    write_byte(out, '"');
    for (const char *at = text.data, *end = at + text.size; at < end; at++) {
        const char *start = at;
        unsigned char bits = 0;
        while (at < end && (unsigned char)*at >= ' ' && *at != '"' && *at != '\\') {
            bits |= (unsigned char)*at++;
        }
        if (bits < 0x80) {
            codec_append(out, start, (size_t)(at - start));
        } else {
            cubby_buffer_append_utf8(out, (cubby_text){start, (size_t)(at - start)});
        }
        if (at == end) {
            break;
        }
        char letter = short_forms[(unsigned char)*at];
        if (letter) {
            codec_append(out, (char[]){'\\', letter}, 2);
        } else {
            cubby_buffer_printf(out, "\\u%04x", *at);
        }
    }
    write_byte(out, '"');
}

static void write_scalar(cubby_buffer *out, const cubby_value *value) {
    switch (value->type) {
    case CUBBY_BOOL:
        cubby_buffer_append_string(out, cubby_as_bool(value, false) ? "true" : "false");
        break;
    case CUBBY_INT:
        cubby_buffer_printf(out, "%" PRId64, cubby_as_int(value, 0));
        break;
    case CUBBY_FLOAT:
        write_float(out, cubby_as_float(value, 0));
        break;
    case CUBBY_STRING:
        write_string(out, cubby_as_text(value));
        break;
    case CUBBY_BYTES:
        write_byte(out, '"');
        cubby_base64_encode(out, cubby_as_text(value));
        write_byte(out, '"');
        break;
    default:
        cubby_buffer_append_string(out, "null");
    }
}

static void start_line(cubby_buffer *out, int depth, bool indented) {
    if (indented) {
        cubby_buffer_printf(out, "\n%*s", 2 * depth, "");
    }
}

static int write_value(cubby_buffer *out, const cubby_value *value, int depth, bool indented,
                       cubby_error *error) {
    CUBBY_TRY(codec_check(value, depth, error));
    bool is_object = value->type == CUBBY_OBJECT;
    if (!is_object && value->type != CUBBY_ARRAY) {
        write_scalar(out, value);
        return 0;
    }
    write_byte(out, is_object ? '{' : '[');
    size_t count = value->count;
    for (size_t i = 0; i < count && out->failure == 0; i++) {
        if (i > 0) {
            write_byte(out, ',');
        }
        start_line(out, depth + 1, indented);
        if (is_object) {
            write_string(out, cubby_key_at(value, i));
            codec_append(out, ": ", indented ? 2 : 1);
        }
        CUBBY_TRY(write_value(out, value->slots[i].value, depth + 1, indented, error));
    }
    start_line(out, depth, indented && count > 0);
    write_byte(out, is_object ? '}' : ']');
    return 0;
}

/* A value that cannot be written leaves none of itself behind. */
static int json_write(cubby_buffer *out, const cubby_value *value, bool indented,
                      cubby_error *error) {
    size_t before = out->size;
    int code = write_value(out, value ?: cubby_null(), 0, indented, error)
                   ?: cubby_buffer_check(out, "the message", error);
    if (code < 0 && out->data) {
        out->data[out->size = before] = '\0';
    }
    return code;
}

int cubby_json_write(cubby_buffer *out, const cubby_value *value, cubby_error *error) {
    return json_write(out, value, false, error);
}

int cubby_json_write_indented(cubby_buffer *out, const cubby_value *value, cubby_error *error) {
    return json_write(out, value, true, error);
}

cubby_value *cubby_json_string(const cubby_value *value) {
    cubby_buffer text = cubby_buffer_init(INT_MAX);
    if (cubby_json_write(&text, value, NULL) < 0) {
        text.failure = CUBBY_NO_MEMORY;
    }
    return cubby_string_take(&text);
}
