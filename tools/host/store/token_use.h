/* The record of each turn: its tokens, as the model's server reported them, and its box. */
#ifndef TOOLS_HOST_STORE_TOKEN_USE_H
#define TOOLS_HOST_STORE_TOKEN_USE_H

#include "tools/host/store/schema.h"

/* Of every call that a model answered, so summaries count too. */
typedef struct token_use {
    int64_t calls, unreported_calls;
    int64_t input, cached; /* The first includes the second. */
    int64_t output, reasoning;
} token_use;

/* Counts one call. `usage` has the shape of chat completions, or is NULL. */
void token_use_add(token_use *use, const cubby_value *usage);

typedef struct turn_record {
    const char *run_id, *launcher, *conversation, *sender, *status;
    const char *reuse_key; /* NULL if it used no box. */
    token_use use;
} turn_record;

int token_use_store(database *database, const turn_record *turn, cubby_error *error);

/* The sums of a chat's last `max_turns` turns, or with -1 of all, and how many turns they were.
 * `conversation` may be NULL for any. */
int token_use_sum(database *database, const char *launcher, const char *conversation,
                  int64_t max_turns, token_use *sum, int64_t *turns, cubby_error *error);

#endif
