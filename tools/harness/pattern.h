/* The patterns of a scenario's expectations, as docs/testing.md has them. Pure. */
#ifndef TOOLS_HARNESS_PATTERN_H
#define TOOLS_HARNESS_PATTERN_H

#include <cubby/value.h>

/* Names an unknown operator, or one with the wrong kind of argument. */
int pattern_check(const cubby_value *pattern, cubby_error *error);

/* A NULL pattern matches all. */
bool pattern_matches(const cubby_value *pattern, const cubby_value *actual);

/* The same, appending to `report` the first difference: its place under `name`, and both values. */
bool pattern_compare(const cubby_value *pattern, const cubby_value *actual, const char *name,
                     cubby_buffer *report);

/* Appends a value as JSON for a person, with the middle of long strings and arrays left out. */
void pattern_show(cubby_buffer *out, const cubby_value *value);

#endif
