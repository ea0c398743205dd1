/* The table of an evaluation's scores. */
#ifndef TOOLS_HARNESS_ENV_SCORES_H
#define TOOLS_HARNESS_ENV_SCORES_H

#include <cubby/value.h>

typedef struct score_row {
    const char *model, *task;
    int64_t seed;
    cubby_value *state; /* {score, step_count, ending, error?}; NULL if it was never played. */
} score_row;

/* The rows go through `model_count` models in turn. Prints a line for each episode and a summary
 * for each model, and gives how many ended in an error. */
size_t scores_print(const score_row *rows, size_t count, size_t model_count);

#endif
