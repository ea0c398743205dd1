/* Who sent a message, and what it says, mentions and quotes. Pure. */
#ifndef TOOLS_HOST_TURN_WORDS_H
#define TOOLS_HOST_TURN_WORDS_H

#include <cubby/value.h>

/* {sender, sender_name, text, parts}. `text` is the sender's own, without what they quote. A part
 * is {text}, and may have `mention` or `quote` with a member's {id, name}. `message` is one of the
 * inbox's. The caller frees it. */
cubby_value *words_of(const cubby_value *message);

/* Adds a message's pieces, or its text as one, on a new line after any words that are there. Beside
 * a host_message's, the host has the pieces {overheard: TEXT} and {remark: TEXT}, whose parts have
 * that key too. A remark is in `text`, so that no plugin takes what follows it for a command. */
void words_add_pieces(cubby_value *pieces, const cubby_value *message);

/* Whether a piece mentions or quotes somebody. */
bool words_name_somebody(const cubby_value *pieces);

#endif
