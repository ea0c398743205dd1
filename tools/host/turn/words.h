/* Who sent a message, and what it says, mentions and quotes. Pure. */
#ifndef TOOLS_HOST_TURN_WORDS_H
#define TOOLS_HOST_TURN_WORDS_H

#include "tools/host/host.h"

/* {sender, sender_name, text, parts}. `text` is the sender's own, without what they quote. A part
 * is {text}, and may have `mention` or `quote` with a member's {id, name}. `sender` stands in if
 * the message names none. The caller frees it. */
cubby_value *words_of(const host_message *message, const char *sender);

#endif
