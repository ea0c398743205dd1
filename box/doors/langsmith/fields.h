/* The kinds of member that requests have, for their tables of fields. Pure. */
#ifndef BOX_DOORS_LANGSMITH_FIELDS_H
#define BOX_DOORS_LANGSMITH_FIELDS_H

#include "sdk/core/fields.h"

#define API_MAX_SECONDS ((int64_t)100 * 365 * 24 * 3600)

#define API_COUNT FIELD_INT, .maximum = (int64_t)1 << 53
#define API_SECONDS FIELD_NUMBER, .maximum = API_MAX_SECONDS
#define API_PATIENCE                                     \
    API_SECONDS, .minimum = -1, .test = api_is_patience, \
                 .wanted = "-1 for no end, or a number of seconds"
#define API_LIFETIME                                               \
    FIELD_INT, .maximum = API_MAX_SECONDS, .test = api_is_minutes, \
               .wanted = "a multiple of 60 seconds"
#define API_NAME                                                                               \
    FIELD_STRING, .test = api_is_name,                                                         \
                  .wanted = "1 to 255 bytes of text, with no slash or control character, and " \
                            "more than dots and spaces"
#define API_TEXTS                                                                  \
    FIELD_OBJECT, .maximum = 1000, FIELD_EACH(FIELD_STRING), .test = api_is_texts, \
                  .wanted = "an object of names without '=', each with text of at most 127 KiB"
#define API_REFUSED \
    FIELD_ANY, .test = api_is_unused, .wanted = "left out: it is not supported by Cubby"

bool api_is_patience(const cubby_value *value);
bool api_is_minutes(const cubby_value *value);
bool api_is_name(const cubby_value *value); /* Fit for one segment of a URL's path. */
bool api_is_texts(const cubby_value *value);
bool api_is_unused(const cubby_value *value); /* False, zero or empty. */

/* The client sends null for what it leaves out. */
#define API_CLOSED FIELDS_NULL_IS_ABSENT
#define API_OPEN (FIELDS_NULL_IS_ABSENT | FIELDS_OPEN)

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
