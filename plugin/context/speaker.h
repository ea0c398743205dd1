/* Who sent a message and when, and what they said and quoted. Pure; the caller frees what it is
 * given. */
#ifndef PLUGIN_CONTEXT_SPEAKER_H
#define PLUGIN_CONTEXT_SPEAKER_H

#include "plugin/link.h"

/* `run` is the host's context. */
bool speaker_is_in_group(const cubby_value *run);

/* The parts that open a user's message: its header, its words and what it quotes. `item` is the
 * run's context, or an item of `steering_pull`. */
cubby_value *speaker_parts(const struct link *link, const cubby_value *item);

/* The same message from an item of the host's transcript, with the rest of `content` after those
 * parts. LangBot's transcript has the sender's id, and neither the name nor where a quotation ends.
 */
cubby_value *speaker_past_message(const struct link *link, const cubby_value *item,
                                  const cubby_value *content);

#endif
