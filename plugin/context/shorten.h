/* Making messages smaller without dropping them. Pure. Sizes are estimated tokens. */
#ifndef PLUGIN_CONTEXT_SHORTEN_H
#define PLUGIN_CONTEXT_SHORTEN_H

#include <cubby/value.h>

int64_t entries_tokens(const cubby_value *entries);

/* Cuts the longest texts of `entries` until they cost at most `max_tokens`, or until each is down
 * to a few words. */
void shorten_entries(cubby_value *entries, int64_t max_tokens);

/* A string within `cap` tokens. It keeps both ends: a question or an exit code often comes last. */
cubby_value *shorten_text(const cubby_value *string, int64_t cap);

/* Appends strings as lines, cut so that all fit. If SHORTEN_LINE_TOKENS of each are too many, those
 * in the middle are left out. */
#define SHORTEN_LINE_TOKENS 48
void shorten_to_excerpts(cubby_buffer *out, const cubby_value *lines, int64_t max_tokens);

#endif
