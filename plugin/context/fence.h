/* Markers that tell the model what a piece of text is, and that no text can forge. Pure.
 *
 * A fenced part is a text part with a `fence` member, and perhaps `attributes`. It is plain JSON,
 * and stays in that form, with its text as it came, until a request is laid out. So nobody else
 * writes a marker or escapes anything. Code that changes its text must keep the other members. */
#ifndef PLUGIN_CONTEXT_FENCE_H
#define PLUGIN_CONTEXT_FENCE_H

#include <cubby/value.h>

/* A part for the content of a user's message. The model sees <chat:KIND>text</chat:KIND>. */
cubby_value *fence_part_take(const char *kind, cubby_value *text);

/* The same with an object of strings, seen as <chat:KIND name="value">. Those that are blank are
 * left out. With NULL for its text, the part is one tag: <chat:KIND name="value"/>. */
cubby_value *fence_tagged_part_take(const char *kind, cubby_value *attributes, cubby_value *text);

/* A message in the user's role with one fenced part; NULL if the text is blank. */
cubby_value *fence_message_take(const char *kind, cubby_value *text);

/* Appends the start of a name, changed so that it stays on one line and within double quotes. */
void fence_append_name(cubby_buffer *out, cubby_text value);

/* Appends a text part as the model sees it. Gives whether its text needed a mark of inert.h. */
bool fence_append_part(cubby_buffer *out, const cubby_value *part);

/* The same for a string, or for the text parts of a list, each on a line. */
bool fence_append_content(cubby_buffer *out, const cubby_value *content);

#endif
