/* The tokens that a run's turns have used. Pure. */
#ifndef PLUGIN_MODEL_USAGE_H
#define PLUGIN_MODEL_USAGE_H

#include <cubby/value.h>

struct usage {
    cubby_value *sums, *turns; /* NULL until a turn reports something. */
    int64_t model_calls;
    int64_t prompt_tokens; /* Of the last turn; 0 if it did not say. */
};

void usage_clear(struct usage *usage);

/* Counts one turn. `reported` may be NULL. */
void usage_add(struct usage *usage, const cubby_value *reported);

/* The sums, `model_calls` and `turns`; NULL if no turn reported anything. The caller frees it. */
cubby_value *usage_total(const struct usage *usage);

/* The tokens of one turn's request and answer together; 0 if it did not say. */
int64_t usage_turn_tokens(const cubby_value *reported);

#endif
