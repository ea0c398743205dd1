/* Values as msgpack, within the same limits as JSON. Any thread. */
#ifndef SDK_CORE_MSGPACK_H
#define SDK_CORE_MSGPACK_H

#include <cubby/value.h>

/* Parses exactly one value. Keys must be strings, and extension types are refused. */
int value_from_msgpack(cubby_text bytes, cubby_value **value, cubby_error *error);

/* Appends `value`. */
int value_to_msgpack(cubby_buffer *out, const cubby_value *value, cubby_error *error);

#endif
