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
    cubby_value *summary;      /* As it was written; NULL if none was. */
    cubby_value *covers_until; /* The cursor of the last history in it; NULL if there is none. */
};

#define AUTO_COMPACTION CUBBY_CLEANUP(compaction_clear)
void compaction_clear(struct compaction *compaction);

/* Shrinks a context that now holds `tokens`. A call and its results stay or go together. The
 * prompt, the users' messages of this turn and its last round always stay, if only as a few words
 * each; when even that is over the budget, it is what remains. */
struct compaction compact(struct context *context, const struct compactor *compactor,
                          int64_t tokens);

/* Moves all but the last `kept` messages of the history into the summary. */
struct compaction compact_history(struct context *context, const struct compactor *compactor,
                                  size_t kept);

#endif
