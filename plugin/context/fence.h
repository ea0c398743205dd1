/* Markers that tell the model what a piece of text is, and that no text can forge. Pure.
 *
 * A fenced part is a text part with a `fence` member. It stays in that form, with its text as it
 * came, until a request is laid out. So nobody else writes a marker or escapes anything. */
#ifndef PLUGIN_CONTEXT_FENCE_H
#define PLUGIN_CONTEXT_FENCE_H

#include <cubby/value.h>

/* A part for the content of a user's message. The model sees <chat:KIND>text</chat:KIND>. */
cubby_value *fence_part_take(const char *kind, cubby_value *text);

/* A message in the user's role with that one part; NULL if the text is blank. */
cubby_value *fence_message_take(const char *kind, cubby_value *text);

/* Appends a text part as the model sees it. */
void fence_append_part(cubby_buffer *out, const cubby_value *part);

#endif
