/* Bringing a context within its budget. Pure, but for the two calls that it is given. */
#ifndef PLUGIN_CONTEXT_COMPACT_H
#define PLUGIN_CONTEXT_COMPACT_H

#include "plugin/context/context.h"

struct compactor {
    int64_t max_tokens, keep_recent_tokens, summary_tokens;
    const cubby_value *tools;

    /* The tokens of a request with these messages and the tools. */
    int64_t (*count)(void *state, const cubby_value *messages);

    /* A model's answer to these messages, as a string; NULL if it gives none. */
    cubby_value *(*ask)(void *state, const cubby_value *messages);
    void *state;
};

struct compaction {
    bool shrank;
    bool inexact; /* The context's summary now has excerpts, a gap, or rounds of this turn. */

    /* For later runs: a model's summary of all history up to a cursor. Both or neither. */
    cubby_value *summary, *covers_until;
    int64_t tokens_before;
};

#define AUTO_COMPACTION CUBBY_CLEANUP(compaction_clear)
void compaction_clear(struct compaction *compaction);

/* Shrinks a context that now holds `tokens`. What goes is summarised, or else kept as excerpts.
 * History goes by whole turns, and a call with its results. The prompt, the users' messages of this
 * turn and its last round always stay, if only as a few words each; when even that is over the
 * budget, it is what remains. */
struct compaction compact(struct context *context, const struct compactor *compactor,
                          int64_t tokens);

/* Moves history into the summary, but for the turns of its last `kept` messages, or its last turn.
 * What the model fails to summarise stays. */
struct compaction compact_history(struct context *context, const struct compactor *compactor,
                                  size_t kept);

/* How many of a history's entries are the chat's own messages, and not replayed work. */
size_t compact_count_messages(const cubby_value *history);

/* All that compaction may change, so that it can be put back. The caller frees it. */
cubby_value *compact_save(const struct context *context);
void compact_restore(struct context *context, const cubby_value *saved);

#endif
