/* How a value is laid out, for the files of this folder alone. */
#ifndef SDK_CORE_VALUE_LAYOUT_H
#define SDK_CORE_VALUE_LAYOUT_H

#include <cubby/value.h>
#include <stdatomic.h>

typedef struct value_slot {
    cubby_value *key; /* A string; NULL in an array. */
    cubby_value *value;
} value_slot;

struct cubby_value {
    atomic_uint references; /* 0 marks a constant, which is never counted or freed. */
    cubby_type type;
    bool failed;
    union {
        bool truth;
        int64_t integer;
        double number;
        struct {
            char *data; /* Just behind the value, or a buffer's own allocation. */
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

/* As cubby_object_set_text_take(), for a string of valid UTF-8, which it shares and does not copy.
 */
void object_set_utf8_take(cubby_value *object, const cubby_value *key, cubby_value *member);

#endif
