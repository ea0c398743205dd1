/* Checks the members of a request's JSON against a table. Pure. Null counts as absent. */
#ifndef BOX_DOORS_LANGSMITH_FIELDS_H
#define BOX_DOORS_LANGSMITH_FIELDS_H

#include <cubby/value.h>

typedef enum field_kind {
    FIELD_TEXT, /* With no NUL. */
    FIELD_NAME, /* Fit for one segment of a URL's path. */
    FIELD_SWITCH,
    FIELD_COUNT,    /* From 0. */
    FIELD_SECONDS,  /* From 0, with a fraction or without. */
    FIELD_PATIENCE, /* The same, or -1 for no end. */
    FIELD_LIFETIME, /* Seconds, in whole minutes. */
    FIELD_TEXTS,    /* {name: text} */
    FIELD_LIST,
    FIELD_OBJECT,
    FIELD_REFUSED, /* A feature that Cubby lacks: it must be false or empty. */
} field_kind;

typedef struct field {
    const char *key; /* NULL ends the table. */
    field_kind kind;
    bool required;
} field;

/* CUBBY_INVALID, naming the member and never its value. */
int fields_check(const cubby_value *object, const field *fields, cubby_error *error);

/* The same, and refuses a member that the table lacks. `what` names the object. */
int fields_check_all(const cubby_value *object, const field *fields, const char *what,
                     cubby_error *error);

/* A member, or NULL if it is absent or null. */
const cubby_value *field_get(const cubby_value *object, const char *key);

/* Checked seconds as milliseconds, rounded up; -1 stays. */
int64_t field_ms(const cubby_value *object, const char *key, int64_t default_seconds);

/* A run_config is {user?, work_dir?, env_vars?}. Null is an empty one. A box has one user, who
 * is root in a box on an image. */
int run_config_check(const cubby_value *config, bool as_root, cubby_error *error);

/* `over` laid on `base`: the variables merge, and the rest replaces. */
cubby_value *run_config_merge(const cubby_value *base, const cubby_value *over);

#endif
