/* What turns have used: a record of each, and sums by time, chat and sender. Sums are read from the
 * table `spending`, so their cost does not grow with the number of turns. Nothing here syncs. */
#ifndef TOOLS_HOST_STORE_TOKEN_USE_H
#define TOOLS_HOST_STORE_TOKEN_USE_H

#include "tools/host/store/schema.h"

/* Of every call to a model, so summaries count too. In a correction, any may be negative. */
typedef struct token_use {
    int64_t turns;
    int64_t calls, unreported_calls;
    int64_t input, cached; /* The first includes the second. */
    int64_t output, reasoning;
    int64_t estimated; /* Tokens of the unreported calls, which the four above leave out. */
    int64_t cpu_ms;
} token_use;

/* One call's. `usage` has the shape of chat completions, or is NULL. If it has no figures,
 * `estimate` stands for them. */
token_use token_use_of_call(const cubby_value *usage, int64_t estimate);

void token_use_add(token_use *sum, const token_use *more, int64_t times);

/* All that counts against a cap. */
int64_t token_use_total(const token_use *use);

/* As a row of `spending` names them. */
cubby_value *token_use_value(const token_use *use);
token_use token_use_from(const cubby_value *row);

/* `spender` is {launcher, conversation, sender, account, chat, at}, with `at` in seconds. */
int token_use_charge(database *database, const cubby_value *spender, const token_use *use,
                     cubby_error *error);

typedef struct turn_record {
    const char *run_id, *launcher, *conversation, *sender, *status;
    const char *reuse_key; /* NULL if it used no box. */
    token_use use;
} turn_record;

/* Adds nothing to the sums. */
int token_use_store(database *database, const turn_record *turn, cubby_error *error);

/* Of the chat's last turn that has ended. */
int token_use_last(database *database, const char *launcher, token_use *use, cubby_error *error);

/* Of a chat's conversation or, with NULL, of all of them. */
int token_use_sum(database *database, const char *launcher, const char *conversation,
                  token_use *sum, cubby_error *error);

/* The seconds from `since` up to `until`. A `since` of 0 with an `until` of INT64_MAX is all time.
 */
typedef struct use_period {
    int64_t since, until;
} use_period;

/* A row for each chat and sender: token_use_value()'s members, with {account, chat, sender}. */
int token_use_list(database *database, use_period period, cubby_value **rows, cubby_error *error);

#endif
