/* Turns that a provider refuses for what they say. Left in the history, one would fail every later
 * request of its chat. They are named by their events, as the keys of an object. */
#ifndef PLUGIN_MEMORY_WITHHELD_H
#define PLUGIN_MEMORY_WITHHELD_H

#include "plugin/link.h"

/* The turns since the last that a model answered, or NULL unless the model failed in one of them.
 * The history is one of replay_history(). The caller frees them. */
cubby_value *withheld_suspects(const cubby_value *history);

/* Puts a remark in place of each of these turns. `events` may be NULL. */
void withheld_apply(cubby_value **history, const cubby_value *events);

/* Those that earlier runs of the conversation stored, or NULL. Borrowed. */
const cubby_value *withheld_get(const struct link *link);

/* Adds to them. Blocks for two calls, and logs what happened. */
void withheld_store(struct link *link, cubby_value *events);

#endif
