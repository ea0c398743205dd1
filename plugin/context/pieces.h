/* A message's pieces are text parts, of which some have `quote` or `mention` with a member's
 * {id, name}. Our host sends those, and a group's other talk as one part with `overheard`, and
 * its own words as one with `remark`. These find them in what is left of a message in LangBot.
 * Pure; the caller frees what it is given. */
#ifndef PLUGIN_CONTEXT_PIECES_H
#define PLUGIN_CONTEXT_PIECES_H

#include <cubby/value.h>

/* From a pipeline's text parts. `own` is its variable `user_message_text`, or NULL. */
cubby_value *pieces_of_pipeline(const cubby_value *parts, const cubby_value *own, bool group);

/* From the event of an Agent run; NULL if that shows no mention or quotation. It shows no message
 * of over 512 bytes. */
cubby_value *pieces_of_event(const cubby_value *run);

#endif
