/* The ${{...}} placeholders of scripts and scenarios, as docs/testing.md has them. Pure. */
#ifndef TOOLS_MODEL_PLACEHOLDER_H
#define TOOLS_MODEL_PLACEHOLDER_H

#include <cubby/value.h>

/* Fills every string and key within `value` from `scope`. What is filled in is never read again
 * for placeholders, and under the keys `command` and `run` it is quoted for the shell. */
int placeholders_fill(const cubby_value *value, const cubby_value *scope, cubby_value **filled,
                      cubby_error *error);

/* Follows keys and indexes, joined by dots; a negative index counts from the end. NULL if absent.
 */
const cubby_value *placeholder_find(const cubby_value *scope, cubby_text path);

/* Call it for each of a turn's requests. The first that offers tools holds only the results of
 * earlier turns, and `*earlier`, which starts as NULL, gets their ids. */
void placeholder_note_request(const cubby_value *request, cubby_value **earlier);

/* The content of a request's other tool messages, each parsed if it is JSON. */
cubby_value *placeholder_results(const cubby_value *request, const cubby_value *earlier);

#endif
