/* Puts recorded work back into a history, where it happened. Pure. */
#ifndef PLUGIN_MEMORY_REPLAY_H
#define PLUGIN_MEMORY_REPLAY_H

#include <cubby/value.h>

struct replay {
    const cubby_value *tools; /* Those that can be called, as keys. */
    bool without_box;         /* Somebody who may not use the box will hear the answer. */
    bool box_is_new;          /* Each message has a box of its own. */
};

/* The history with each user's message as the model saw it, and then its work, whose entries have
 * `work` and that message's cursor. The message's own has `no_model_answered` and `model_failed`.
 * Each record that is used is removed from `records`, which has them by event. The caller frees the
 * list. */
cubby_value *replay_history(const cubby_value *history, cubby_value *records,
                            const struct replay *replay);

#endif
