/* Who sent a message, and what it says, mentions and quotes. Pure. */
#ifndef TOOLS_HOST_TURN_WORDS_H
#define TOOLS_HOST_TURN_WORDS_H

#include <cubby/value.h>

/* {sender, sender_name, text, parts}. `text` is the sender's own, without what they quote. A part
 * is {text}, and may have `mention` or `quote` with a member's {id, name}. `message` is one of the
 * inbox's. The caller frees it. */
cubby_value *words_of(const cubby_value *message);

#endif
