/* Reading JSON that holds what strangers wrote, so that one absurd event spoils no other. Pure. */
#ifndef TOOLS_BOT_NETWORK_EVENTS_H
#define TOOLS_BOT_NETWORK_EVENTS_H

#include <cubby/value.h>

/* Parses JSON whose events are `event_depth` containers deep, counting their own; with 0 it has
 * none. What is absurdly deep or long in an event is first cut out of `json`. */
int events_parse(cubby_buffer *json, int event_depth, cubby_value **value, cubby_error *error);

/* Whether a member of an event was cut out, or one of its own members. */
bool events_was_cut(const cubby_value *member);

/* What can be read of JSON that is cut short, broken or too deep: the first members of its first
 * `depth` levels. NULL if there is nothing. */
cubby_value *events_read_start(cubby_text json, int depth);

/* Whether there is this string at a path. */
bool event_has(const cubby_value *event, const char *path, const char *text);

/* Sets every member of `more` in the object, and gives the object. */
cubby_value *event_with_take(cubby_value *object, cubby_value *more);

/* A number as an id. NULL for 0. */
cubby_value *event_id_of(int64_t number);

/* Seconds as milliseconds. NULL if they are no time since the epoch. */
cubby_value *event_ms_of(int64_t seconds);

#endif
