/* A record of each turn, and of what it has used so far. Nothing here syncs. */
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

int64_t token_use_total(const token_use *use);

/* What counts against a cap. */
int64_t token_use_counted(const token_use *use);

/* Whose cap a sender's use counts against. It is the start of `sender`. */
cubby_text token_use_payer(const char *sender);

/* As the table names them. */
cubby_value *token_use_value(const token_use *use);
token_use token_use_from(const cubby_value *row);

/* Selects the row of the turn with these two parameters. */
#define TURN_SEQ                                                             \
    "(SELECT seq FROM turns WHERE launcher = :launcher AND run_id = :run_id" \
    " ORDER BY seq DESC LIMIT 1)"

/* Each `turn` is {run_id, launcher, account, conversation, sender}. */
int token_use_open(database *database, const cubby_value *turn, cubby_error *error);
int token_use_charge(database *database, const cubby_value *turn, const token_use *use,
                     cubby_error *error);
int token_use_close(database *database, const cubby_value *turn, const char *status,
                    cubby_error *error);

/* Of the chat's last turn that has ended. */
int token_use_last(database *database, const char *launcher, token_use *use, cubby_error *error);

/* Of a chat's conversation or, with NULL, of all of them. */
int token_use_sum(database *database, const char *launcher, const char *conversation,
                  token_use *sum, cubby_error *error);

/* The seconds from `since` up to `until`. */
typedef struct use_period {
    int64_t since, until;
} use_period;

/* A row for each launcher and sender: token_use_value()'s members, with those two. */
int token_use_list(database *database, use_period period, cubby_value **rows, cubby_error *error);

#endif
