/* How a value is laid out, for the files of this folder alone. */
#ifndef SDK_CORE_VALUE_LAYOUT_H
#define SDK_CORE_VALUE_LAYOUT_H

#include <cubby/value.h>
#include <stdatomic.h>
#include <string.h>

/* An object with room for more members than this has a hash table. */
#define VALUE_MAX_UNINDEXED 32

typedef struct value_slot {
    cubby_value *key; /* A string; NULL in an array. */
    cubby_value *value;
} value_slot;

struct cubby_value {
    atomic_uint references; /* 0 marks a constant, which is never counted or freed. */
    cubby_type type;
    bool failed;
    bool owns_room; /* Its text or its slots are an allocation of their own, not just behind it. */
    union {
        bool truth;
        int64_t integer;
        double number;
        struct {
            char *data;
            size_t size;
        };
        struct {
            value_slot *slots;
            uint32_t *index; /* A large object's hash table: 2 * capacity positions, from 1. */
            uint32_t count;
            uint32_t capacity;
        };
    };
};

static inline bool value_is_constant(const cubby_value *value) {
    return atomic_load_explicit(&value->references, memory_order_relaxed) == 0;
}

/* For a string. */
static inline bool value_has_text(const cubby_value *value, cubby_text text) {
    return value->size == text.size &&
           (text.size == 0 ||
            (value->data[0] == text.data[0] && memcmp(value->data, text.data, text.size) == 0));
}

/* A new string, or new bytes. */
cubby_value *value_text(cubby_type type, const void *data, size_t size);

/* An empty array or object that expects `count` members. A small one is a single allocation. */
cubby_value *value_container(cubby_type type, size_t count);

/* As cubby_object_set_text_take(), for a key that is a string. It takes both. */
void object_set_string_take(cubby_value *object, cubby_value *key, cubby_value *member);

/* A constant string with this text, or NULL. The second tries to make one. Any thread. */
cubby_value *name_find(cubby_text text);
cubby_value *name_keep(cubby_text text);

#endif
