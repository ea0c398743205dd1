/* Values: their lifetime, the scalars, and equality. */
#include "sdk/core/value_layout.h"

#include <math.h>
#include <string.h>

#define USUAL_MEMBERS 4

static const cubby_value constant_null = {.type = CUBBY_NULL};
static const cubby_value constant_failed = {.type = CUBBY_NULL, .failed = true};
static const cubby_value constant_bools[] = {{.type = CUBBY_BOOL},
                                             {.type = CUBBY_BOOL, .truth = true}};

static cubby_value *failed_value(void) {
    return (cubby_value *)&constant_failed;
}

/* Gives `model`, counted, with `extra` bytes of room behind it. */
static cubby_value *value_new(cubby_value model, size_t extra) {
    cubby_value *value = malloc(sizeof *value + extra);
    if (value == NULL) {
        return failed_value();
    }
    *value = model;
    atomic_init(&value->references, 1);
    return value;
}

static bool is_text(const cubby_value *value) {
    return cubby_value_is(value, CUBBY_STRING) || cubby_value_is(value, CUBBY_BYTES);
}

/* A sole owner, the usual case, needs no locked instruction. */
static bool drop_was_last(cubby_value *value) {
    unsigned references =
        value ? atomic_load_explicit(&value->references, memory_order_acquire) : 0;
    return references == 1 || (references > 1 && atomic_fetch_sub(&value->references, 1) == 1);
}

static void destroy(cubby_value *value) {
    bool nests = value->type == CUBBY_ARRAY || value->type == CUBBY_OBJECT;
    for (size_t i = 0; nests && i < value->count; i++) {
        cubby_value_free(value->slots[i].key);
        cubby_value_free(value->slots[i].value);
    }
    if (value->owns_room && nests) {
        free(value->slots);
        free(value->index);
    } else if (value->owns_room) {
        free(value->data);
    }
    free(value);
}

void cubby_value_free(cubby_value *value) {
    if (drop_was_last(value)) {
        destroy(value);
    }
}

void cubby_value_clear(cubby_value **value) {
    cubby_value_free(CUBBY_MOVE(*value));
}

cubby_value *cubby_value_ref(const cubby_value *value) {
    cubby_value *shared = value == NULL ? cubby_null() : (cubby_value *)value;
    if (!value_is_constant(shared)) {
        atomic_fetch_add_explicit(&shared->references, 1, memory_order_relaxed);
    }
    return shared;
}

cubby_value *cubby_null(void) {
    return (cubby_value *)&constant_null;
}

cubby_value *cubby_bool(bool truth) {
    return (cubby_value *)&constant_bools[truth];
}

cubby_value *cubby_int(int64_t number) {
    return value_new((cubby_value){.type = CUBBY_INT, .integer = number}, 0);
}

cubby_value *cubby_float(double number) {
    if (!isfinite(number)) {
        return cubby_null();
    }
    return value_new((cubby_value){.type = CUBBY_FLOAT, .number = number}, 0);
}

cubby_value *value_text(cubby_type type, const void *data, size_t size) {
    cubby_value *value = value_new((cubby_value){.type = type, .size = size}, size + 1);
    if (!value->failed) {
        value->data = (char *)(value + 1);
        if (size > 0) {
            memcpy(value->data, data, size);
        }
        value->data[size] = '\0';
    }
    return value;
}

static cubby_value *text_take(cubby_type type, cubby_buffer *buffer) {
    cubby_value *value = failed_value();
    if (buffer->failure == 0 && buffer->size < 1024) {
        value = value_text(type, buffer->data, buffer->size);
    } else if (buffer->failure == 0) {
        value = value_new((cubby_value){.type = type, .owns_room = true, .size = buffer->size}, 0);
        if (!value->failed) {
            value->data = CUBBY_MOVE(buffer->data);
        }
    }
    cubby_buffer_clear(buffer);
    return value;
}

cubby_value *cubby_string(const char *string) {
    return string == NULL ? cubby_null() : cubby_string_text(cubby_text_of(string));
}

cubby_value *cubby_string_text(cubby_text text) {
    return value_text(CUBBY_STRING, text.data, text.size);
}

cubby_value *cubby_string_printf(const char *format, ...) {
    cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    va_list arguments;
    va_start(arguments, format);
    cubby_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return cubby_string_take(&text);
}

cubby_value *cubby_bytes(const void *data, size_t size) {
    return value_text(CUBBY_BYTES, data, size);
}

cubby_value *cubby_string_take(cubby_buffer *buffer) {
    return text_take(CUBBY_STRING, buffer);
}

cubby_value *cubby_bytes_take(cubby_buffer *buffer) {
    return text_take(CUBBY_BYTES, buffer);
}

cubby_value *value_container(cubby_type type, size_t count) {
    uint32_t capacity = count < VALUE_MAX_UNINDEXED ? (uint32_t)count : VALUE_MAX_UNINDEXED;
    cubby_value *value =
        value_new((cubby_value){.type = type, .capacity = capacity}, capacity * sizeof(value_slot));
    if (!value->failed) {
        value->slots = (value_slot *)(value + 1);
    }
    return value;
}

cubby_value *cubby_array(void) {
    return value_container(CUBBY_ARRAY, USUAL_MEMBERS);
}

cubby_value *cubby_object(void) {
    return value_container(CUBBY_OBJECT, USUAL_MEMBERS);
}

cubby_type cubby_value_type(const cubby_value *value) {
    return value == NULL ? CUBBY_NULL : value->type;
}

const char *cubby_type_name(cubby_type type) {
    static const char *const names[] = {"null",   "boolean", "integer", "number",
                                        "string", "bytes",   "array",   "object"};
    return names[type];
}

bool cubby_value_is(const cubby_value *value, cubby_type type) {
    return cubby_value_type(value) == type;
}

bool cubby_value_failed(const cubby_value *value) {
    return value != NULL && value->failed;
}

static bool members_equal(const cubby_value *left, const cubby_value *right) {
    if (left->count != right->count) {
        return false;
    }
    for (size_t i = 0; i < left->count; i++) {
        const cubby_value *other = left->type == CUBBY_ARRAY
                                       ? cubby_at(right, i)
                                       : cubby_get_text_key(right, cubby_key_at(left, i));
        if (other == NULL || !cubby_value_equals(cubby_at(left, i), other)) {
            return false;
        }
    }
    return true;
}

bool cubby_value_equals(const cubby_value *left, const cubby_value *right) {
    if (cubby_value_is(left, CUBBY_FLOAT) || cubby_value_is(right, CUBBY_FLOAT)) {
        return cubby_as_float(left, NAN) == cubby_as_float(right, NAN);
    }
    if (cubby_value_type(left) != cubby_value_type(right)) {
        return false;
    }
    switch (cubby_value_type(left)) {
    case CUBBY_BOOL:
        return left->truth == right->truth;
    case CUBBY_INT:
        return left->integer == right->integer;
    case CUBBY_STRING:
    case CUBBY_BYTES:
        return left->size == right->size && memcmp(left->data, right->data, left->size) == 0;
    case CUBBY_ARRAY:
    case CUBBY_OBJECT:
        return left == right || members_equal(left, right);
    default:
        return true;
    }
}

bool cubby_as_bool(const cubby_value *value, bool fallback) {
    return cubby_value_is(value, CUBBY_BOOL) ? value->truth : fallback;
}

int64_t cubby_as_int(const cubby_value *value, int64_t fallback) {
    return cubby_value_is(value, CUBBY_INT) ? value->integer : fallback;
}

double cubby_as_float(const cubby_value *value, double fallback) {
    if (cubby_value_is(value, CUBBY_INT)) {
        return (double)value->integer;
    }
    return cubby_value_is(value, CUBBY_FLOAT) ? value->number : fallback;
}

const char *cubby_as_string(const cubby_value *value, const char *fallback) {
    bool plain = cubby_value_is(value, CUBBY_STRING) && !cubby_text_has_nul(cubby_as_text(value));
    return plain ? value->data : fallback;
}

cubby_text cubby_as_text(const cubby_value *value) {
    return is_text(value) ? (cubby_text){value->data, value->size} : (cubby_text){"", 0};
}
