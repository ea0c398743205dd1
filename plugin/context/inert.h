/* Keeps text from posing as one of our markers, or as a chat template's control token. Pure.
 *
 * Such text gets INERT_MARK after its first character: <|im_start|> is shown as <¦|im_start|>. Text
 * that has the mark there already gets one more, so taking one away gives back the exact bytes. A
 * model that copies a line from a file is right whether it keeps the mark or leaves it out. */
#ifndef PLUGIN_CONTEXT_INERT_H
#define PLUGIN_CONTEXT_INERT_H

#include <cubby/buffer.h>

#define INERT_MARK "¦"

/* Appends text with its marks, and gives whether it needed any. JSON stays valid. */
bool inert_append(cubby_buffer *out, cubby_text text);

/* The reverse. Gives whether a mark was taken away. */
bool inert_append_restored(cubby_buffer *out, cubby_text text);

/* For a model's answer: restores it, and leaves out the markers that the model copied. With `more`
 * to come, it stops before what could still become either. Gives the bytes that it used. */
size_t inert_append_answer(cubby_buffer *out, cubby_text text, bool more);

#endif
