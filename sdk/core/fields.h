/* The one checker of a value against a table of fields. Pure functions, for any thread.
 *
 *   static const field mount_fields[] = {
 *       {"path", FIELD_TEXT | FIELD_REQUIRED},
 *       {"mode", FIELD_TEXT, FIELD_ONE_OF("rw", "ro"), .default_string = "rw"},
 *       {0},
 *   };
 *   static const field box_fields[] = {
 *       {"memory_mb", FIELD_INT, .minimum = 32, .default_number = 512},
 *       {"mounts", FIELD_ARRAY, .maximum = 32, FIELD_EACH(FIELD_OBJECT, .fields = mount_fields)},
 *       {0},
 *   };
 *
 * A mistake gives CUBBY_INVALID, and a message such as `"mounts[2].mode" must be one of: rw, ro`.
 * It quotes keys and never a value, which may be a secret. */
#ifndef SDK_CORE_FIELDS_H
#define SDK_CORE_FIELDS_H

#include <cubby/value.h>

/* A field's kind is the types that it takes, and any of the rules. */
enum {
    FIELD_NULL = 1 << CUBBY_NULL,
    FIELD_BOOL = 1 << CUBBY_BOOL,
    FIELD_INT = 1 << CUBBY_INT,
    FIELD_NUMBER = FIELD_INT | 1 << CUBBY_FLOAT,
    FIELD_ANY_STRING = 1 << CUBBY_STRING,
    FIELD_ARRAY = 1 << CUBBY_ARRAY,
    FIELD_OBJECT = 1 << CUBBY_OBJECT,
    FIELD_ANY = 0xFF,

    FIELD_REQUIRED = 1 << 8,
    FIELD_NOT_EMPTY = 1 << 9,
    FIELD_NO_NUL = 1 << 10,
    FIELD_DEFAULT_ZERO = 1 << 11, /* Its default is 0, false, [] or {}. */

    FIELD_STRING = FIELD_ANY_STRING | FIELD_NO_NUL, /* What cubby_as_string() takes. */
    FIELD_TEXT = FIELD_STRING | FIELD_NOT_EMPTY,

    /* Rules for an object's keys. They also hold for the objects inside it. */
    FIELDS_OPEN = 1 << 12,           /* It may have keys that the table lacks. */
    FIELDS_NULL_IS_ABSENT = 1 << 13, /* A member that is null is not there. */
    FIELDS_DESCRIBED = 1 << 14,      /* It may have a "description", as a comment. */
};

typedef struct field {
    const char *name; /* NULL ends a table. */
    unsigned kind;
    const char *description; /* For the JSON schema of a tool. */

    /* A number's range, so none is negative unless the table says so. A maximum of 0 is none. The
     * maximum also bounds a string's characters and a container's members. */
    int64_t minimum, maximum;
    const char *const *choices; /* The strings allowed, ending with NULL. */
    const struct field *fields; /* An object's table. */
    const struct field *each;   /* What each member of an array or an object must be. */

    /* For what a row cannot say. These see only a value of the right type, and never null. */
    bool (*test)(const cubby_value *value);
    const char *wanted; /* Follows "must be" in the message. A `test` needs it. */
    int (*check)(const cubby_value *value, cubby_error *error); /* Its code is passed on. */

    const char *default_string;
    int64_t default_number; /* Also for a boolean. */
} field;

/* These two are constant only in a table outside any function. */
#define FIELD_ONE_OF(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})
#define FIELD_EACH(...) .each = (&(const field){NULL, __VA_ARGS__})

/* Checks an object, under any of the FIELDS_ `rules`, and names the first mistake. An absent
 * object counts as empty. Nothing deeper than CUBBY_MAX_DEPTH passes. */
int fields_check(const cubby_value *object, const field *fields, unsigned rules,
                 cubby_error *error);

/* The same for one value, which is NULL if absent. */
int field_check(const cubby_value *value, const field *row, cubby_error *error);

/* Wants a file's `key` to be the number of the format that this release reads. Call it first, so
 * that a newer file is refused as that, and not for its new keys. */
int fields_check_format(const cubby_value *object, const char *key, int known, cubby_error *error);

/* The row with this name, or NULL. */
const field *fields_find(const field *fields, cubby_text name);

/* A new value, or NULL if the row has no default. */
cubby_value *field_default_value(const field *row);

/* A new object with the members that the table names, in its order, and with the defaults of
 * those that are absent or null. Objects inside it stay as they are. */
cubby_value *fields_with_defaults(const cubby_value *object, const field *fields);

#endif
