/* Text from a box or a peer, made safe to show on a terminal. Any thread. */
#ifndef SYSTEM_TERMINAL_TEXT_H
#define SYSTEM_TERMINAL_TEXT_H

#include <cubby/buffer.h>
#include <cubby/value.h>

/* Appends text with broken UTF-8 replaced, and with control characters and those that reorder a
 * line written as escapes. `keep_lines` spares newlines and tabs. */
void terminal_text_append(cubby_buffer *out, cubby_text text, bool keep_lines);

/* A size such as "1.5 MiB", or "-" for a negative one. The caller frees it. */
cubby_value *terminal_text_size(int64_t bytes);

#endif
