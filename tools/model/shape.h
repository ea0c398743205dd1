/* Checks the objects of a file that a person wrote against tables of their keys. Pure. */
#ifndef TOOLS_MODEL_SHAPE_H
#define TOOLS_MODEL_SHAPE_H

#include <cubby/value.h>

enum {
    SHAPE_BOOL = 1 << CUBBY_BOOL,
    SHAPE_COUNT = 1 << CUBBY_INT, /* From 0 to INT32_MAX. */
    SHAPE_STRING = 1 << CUBBY_STRING,
    SHAPE_ARRAY = 1 << CUBBY_ARRAY,
    SHAPE_OBJECT = 1 << CUBBY_OBJECT,
    SHAPE_ANY = 0xFF,
    SHAPE_REQUIRED = 0x100,
    SHAPE_EACH = 0x200, /* The check is for each item of an array. */
};

typedef int shape_checker(const cubby_value *value, cubby_error *error);

typedef struct shape_key {
    const char *name; /* NULL ends a table. */
    unsigned types;
    shape_checker *check; /* May be NULL. */
} shape_key;

/* Fails with CUBBY_INVALID, and a message that starts with the place, as in `steps[2]: `. A
 * `description` is allowed anywhere. `error` must not be NULL. */
int shape_check(const cubby_value *object, const shape_key *keys, cubby_error *error);
int shape_check_each(const cubby_value *array, const char *name, shape_checker *check,
                     cubby_error *error);

/* A checker for strings. */
int shape_check_string(const cubby_value *value, cubby_error *error);

/* Wants `version` to be 1. Call it first: a newer file is refused as that, not for its keys. */
int shape_check_version(const cubby_value *document, cubby_error *error);

/* The path of `name`, which is relative to the folder that `file` is in. */
cubby_value *shape_path_beside(const char *file, const char *name);

#endif
