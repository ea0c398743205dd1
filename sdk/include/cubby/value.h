/* The one value type, whichever encoding it travels in.
 *
 * Values are reference counted. Build one on one thread; once shared it must not change, and
 * any thread may then read it. Readers accept NULL and a wrong type, and treat them as absent,
 * so lookups chain without checks.
 *
 * Builders never return NULL. Without memory they give a failed value, which spoils the
 * container it is put in, and which the encoders refuse with CUBBY_NO_MEMORY. */
#ifndef CUBBY_VALUE_H
#define CUBBY_VALUE_H

#include <cubby/buffer.h>

#define CUBBY_MAX_MESSAGE_BYTES ((size_t)16 << 20)
#define CUBBY_MAX_DEPTH 64
#define CUBBY_MAX_VALUES 500000 /* In one decoded message or file. */

typedef struct cubby_value cubby_value;

typedef enum cubby_type {
    CUBBY_NULL,
    CUBBY_BOOL,
    CUBBY_INT,
    CUBBY_FLOAT,
    CUBBY_STRING, /* Encoders replace broken UTF-8 with U+FFFD. */
    CUBBY_BYTES,  /* `bin` in msgpack, a base64 string in JSON. */
    CUBBY_ARRAY,
    CUBBY_OBJECT, /* Keeps its keys in the order they were first set. */
} cubby_type;

/* CUBBY_AUTO_VALUE cubby_value *reply = NULL; */
#define CUBBY_AUTO_VALUE CUBBY_CLEANUP(cubby_value_clear)
void cubby_value_free(cubby_value *value);
void cubby_value_clear(cubby_value **value);

/* Another reference to the same value. NULL gives null. */
cubby_value *cubby_value_ref(const cubby_value *value);

/* A container of one's own to change, sharing its members. Other values are just referenced. */
cubby_value *cubby_value_copy(const cubby_value *value);

cubby_value *cubby_null(void);
cubby_value *cubby_bool(bool truth);
cubby_value *cubby_int(int64_t number);
cubby_value *cubby_float(double number);       /* NaN and infinities give null. */
cubby_value *cubby_string(const char *string); /* NULL gives null. */
cubby_value *cubby_string_text(cubby_text text);
cubby_value *cubby_string_printf(const char *format, ...) CUBBY_PRINTF(1, 2);
cubby_value *cubby_bytes(const void *data, size_t size);
cubby_value *cubby_array(void);
cubby_value *cubby_object(void);

/* These move the buffer's bytes and leave it empty. A failed buffer gives a failed value. */
cubby_value *cubby_string_take(cubby_buffer *buffer);
cubby_value *cubby_bytes_take(cubby_buffer *buffer);

/* Literals, which take their members. A member that is a NULL pointer is left out.
 *   CUBBY_OBJECT_OF({"name", cubby_string("a")}, {"ids", CUBBY_ARRAY_OF(cubby_int(1))}) */
typedef struct cubby_member {
    const char *key;
    cubby_value *value;
} cubby_member;
cubby_value *cubby_object_take(const cubby_member *members, size_t count);
cubby_value *cubby_array_take(cubby_value *const *items, size_t count);
#define CUBBY_OBJECT_OF(...)                         \
    cubby_object_take((cubby_member[]){__VA_ARGS__}, \
                      sizeof((cubby_member[]){__VA_ARGS__}) / sizeof(cubby_member))
#define CUBBY_ARRAY_OF(...)                          \
    cubby_array_take((cubby_value *[]){__VA_ARGS__}, \
                     sizeof((cubby_value *[]){__VA_ARGS__}) / sizeof(cubby_value *))

/* Changing containers. A NULL member is stored as null. */
void cubby_array_push_take(cubby_value *array, cubby_value *item);
void cubby_array_insert_take(cubby_value *array, size_t index, cubby_value *item);
void cubby_array_set_take(cubby_value *array, size_t index, cubby_value *item);
void cubby_array_remove(cubby_value *array, size_t index, size_t count);
void cubby_object_set_take(cubby_value *object, const char *key, cubby_value *member);
void cubby_object_set_text_take(cubby_value *object, cubby_text key, cubby_value *member);
void cubby_object_remove(cubby_value *object, const char *key);

/* Sets every member of `other` in `object`. */
void cubby_object_merge(cubby_value *object, const cubby_value *other);

cubby_type cubby_value_type(const cubby_value *value);
const char *cubby_type_name(cubby_type type);
bool cubby_value_is(const cubby_value *value, cubby_type type);
bool cubby_value_failed(const cubby_value *value);

/* Deep. Key order does not count, and 1 equals 1.0. */
bool cubby_value_equals(const cubby_value *left, const cubby_value *right);

bool cubby_as_bool(const cubby_value *value, bool fallback);
int64_t cubby_as_int(const cubby_value *value, int64_t fallback);
double cubby_as_float(const cubby_value *value, double fallback); /* Takes integers too. */

/* A string that holds no NUL, so that it is safe as a name or a path; else `fallback`. */
const char *cubby_as_string(const cubby_value *value, const char *fallback);

/* A string or bytes, NUL-terminated; empty text for anything else. */
cubby_text cubby_as_text(const cubby_value *value);

/* File contents from a peer: bytes as they are, or a base64 string decoded. */
int cubby_value_to_bytes(const cubby_value *value, cubby_value **bytes, cubby_error *error);

/* Members of an array or an object, by position; NULL or empty past the end. */
size_t cubby_count(const cubby_value *container);
const cubby_value *cubby_at(const cubby_value *container, size_t index);
cubby_text cubby_key_at(const cubby_value *object, size_t index);

/* Members of an object, by key; NULL if absent. A path is keys joined by dots. */
const cubby_value *cubby_get(const cubby_value *object, const char *key);
const cubby_value *cubby_get_text_key(const cubby_value *object, cubby_text key);
const cubby_value *cubby_get_path(const cubby_value *object, const char *path);
bool cubby_get_bool(const cubby_value *object, const char *key, bool fallback);
int64_t cubby_get_int(const cubby_value *object, const char *key, int64_t fallback);
const char *cubby_get_string(const cubby_value *object, const char *key, const char *fallback);
cubby_text cubby_get_text(const cubby_value *object, const char *key);

#endif
