/* Making messages smaller without dropping them. Pure. Sizes are estimated tokens. */
#ifndef PLUGIN_CONTEXT_SHORTEN_H
#define PLUGIN_CONTEXT_SHORTEN_H

#include <cubby/value.h>

int64_t entries_tokens(const cubby_value *entries);

/* Cuts the longest texts of `entries` until they cost at most `max_tokens`, or until each is down
 * to a few words. */
void shorten_entries(cubby_value *entries, int64_t max_tokens);

/* Appends a numbered line for each message, cut so that all fit. If even a few words of each are
 * too many, the oldest are left out. */
void shorten_to_excerpts(cubby_buffer *out, const cubby_value *messages, int64_t max_tokens);

#endif
