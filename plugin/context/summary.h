/* Writing a summary of any number of messages, with requests of a given size. Pure, but for the
 * call that it is given. Sizes are estimated tokens. */
#ifndef PLUGIN_CONTEXT_SUMMARY_H
#define PLUGIN_CONTEXT_SUMMARY_H

#include <cubby/value.h>

struct summariser {
    int64_t max_tokens, request_tokens;

    /* A model's answer to these messages, as a string; NULL if it gives none. */
    cubby_value *(*ask)(void *state, const cubby_value *messages);
    void *state;
};

/* Whether an entry is a user's message. History is cut only before one. */
bool summary_opens_turn(const cubby_value *entry);

/* Adds entries to `*summary`, which may be NULL, by whole turns until the model fails. Gives how
 * many it took in. */
size_t summary_add(cubby_value **summary, const cubby_value *entries,
                   const struct summariser *summariser);

/* Adds excerpts of entries, with no model. Users' words come first. The summary may then be half as
 * long again as `max_tokens`. */
void summary_add_excerpts(cubby_value **summary, const cubby_value *entries, int64_t max_tokens);

#endif
