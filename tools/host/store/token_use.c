/* The table `turns`. */
#include "tools/host/store/token_use.h"

#include <cubby/wait.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>

#define SUM(column) ", sum(" #column ") AS " #column
#define SUMS                                                                                  \
    "count(*) AS turns" SUM(calls) SUM(unreported_calls) SUM(input_tokens) SUM(cached_tokens) \
        SUM(output_tokens) SUM(reasoning_tokens) SUM(estimated_tokens) SUM(cpu_ms)
#define ADD(column) ", " #column " = " #column " + :" #column

static const struct {
    const char *column;
    size_t offset;
} counts[] = {
    {"turns", offsetof(token_use, turns)},
    {"calls", offsetof(token_use, calls)},
    {"unreported_calls", offsetof(token_use, unreported_calls)},
    {"input_tokens", offsetof(token_use, input)},
    {"cached_tokens", offsetof(token_use, cached)},
    {"output_tokens", offsetof(token_use, output)},
    {"reasoning_tokens", offsetof(token_use, reasoning)},
    {"estimated_tokens", offsetof(token_use, estimated)},
    {"cpu_ms", offsetof(token_use, cpu_ms)},
};

static int64_t *count_in(token_use *use, size_t index) {
    return (int64_t *)(void *)((char *)use + counts[index].offset);
}

static int64_t count_of(token_use use, size_t index) {
    return *count_in(&use, index);
}

static int64_t reported(const cubby_value *usage, const char *path) {
    int64_t count = cubby_as_int(cubby_get_path(usage, path), 0);
    return count > 0 && count <= INT32_MAX ? count : 0;
}

token_use token_use_of_call(const cubby_value *usage, int64_t estimate) {
    token_use use = {.calls = 1,
                     .input = reported(usage, "prompt_tokens"),
                     .cached = reported(usage, "prompt_tokens_details.cached_tokens"),
                     .output = reported(usage, "completion_tokens"),
                     .reasoning = reported(usage, "completion_tokens_details.reasoning_tokens")};
    use.unreported_calls = use.input + use.output == 0;
    use.estimated = use.unreported_calls ? estimate : 0;
    return use;
}

void token_use_add(token_use *sum, const token_use *more, int64_t times) {
    for (size_t i = 0; i < CUBBY_COUNT(counts); i++) {
        *count_in(sum, i) += count_of(*more, i) * times;
    }
}

int64_t token_use_total(const token_use *use) {
    return use->input + use->output + use->estimated;
}

/* Each step of a task sends all the earlier ones again, and providers charge little for those. */
int64_t token_use_counted(const token_use *use) {
    return token_use_total(use) - MIN(use->cached, use->input) * 9 / 10;
}

/* Telegram's anonymous admins are anonymous:GROUP:MESSAGE, which would have a new cap each time. */
cubby_text token_use_payer(const char *sender) {
    cubby_text whole = cubby_text_of(sender);
    return cubby_text_starts_with(whole, "anonymous:")
               ? (cubby_text){sender, (size_t)(strrchr(sender, ':') - sender)}
               : whole;
}

cubby_value *token_use_value(const token_use *use) {
    cubby_value *value = cubby_object();
    for (size_t i = 0; i < CUBBY_COUNT(counts); i++) {
        cubby_object_set_take(value, counts[i].column, cubby_int(count_of(*use, i)));
    }
    return value;
}

token_use token_use_from(const cubby_value *row) {
    token_use use = {0};
    for (size_t i = 0; i < CUBBY_COUNT(counts); i++) {
        *count_in(&use, i) = cubby_get_int(row, counts[i].column, 0);
    }
    return use;
}

static int write_take(database *database, const char *sql, const cubby_value *turn,
                      cubby_value *more, cubby_error *error) {
    cubby_object_merge(more, turn);
    cubby_object_set_take(more, "now", cubby_int(cubby_epoch_ms() / 1000));
    return database_run_unsynced_take(database, sql, more, NULL, error);
}

int token_use_open(database *database, const cubby_value *turn, cubby_error *error) {
    return write_take(database,
                      "INSERT INTO turns VALUES (NULL, :run_id, :launcher, :conversation, :sender,"
                      " :now, 'running', NULL, 0, 0, 0, 0, 0, 0, 0, 0, NULL)",
                      turn, cubby_object(), error);
}

int token_use_charge(database *database, const cubby_value *turn, const token_use *use,
                     cubby_error *error) {
    return write_take(database,
                      "UPDATE turns SET ended_at = :now" ADD(calls) ADD(unreported_calls)
                          ADD(input_tokens) ADD(cached_tokens) ADD(output_tokens)
                              ADD(reasoning_tokens) ADD(estimated_tokens) " WHERE seq = " TURN_SEQ,
                      turn, token_use_value(use), error);
}

int token_use_close(database *database, const cubby_value *turn, const char *status,
                    cubby_error *error) {
    return write_take(database,
                      "UPDATE turns SET ended_at = :now, status = :status WHERE seq = " TURN_SEQ,
                      turn, CUBBY_OBJECT_OF({"status", cubby_string(status)}), error);
}

static int read_one_take(database *database, const char *sql, cubby_value *parameters,
                         token_use *use, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(database, sql, parameters, &rows, error));
    *use = token_use_from(cubby_at(rows, 0));
    return 0;
}

int token_use_last(database *database, const char *launcher, token_use *use, cubby_error *error) {
    return read_one_take(
        database,
        "SELECT * FROM turns WHERE launcher = ? AND status <> 'running' ORDER BY seq DESC LIMIT 1",
        CUBBY_ARRAY_OF(cubby_string(launcher)), use, error);
}

int token_use_sum(database *database, const char *launcher, const char *conversation,
                  token_use *sum, cubby_error *error) {
    return read_one_take(database,
                         "SELECT " SUMS " FROM turns WHERE launcher = ?1"
                         " AND (?2 IS NULL OR conversation = ?2)",
                         CUBBY_ARRAY_OF(cubby_string(launcher), cubby_string(conversation)), sum,
                         error);
}

int token_use_list(database *database, use_period period, cubby_value **rows, cubby_error *error) {
    return database_run_take(database,
                             "SELECT launcher, sender, " SUMS " FROM turns"
                             " WHERE ended_at >= ? AND ended_at < ? GROUP BY launcher, sender",
                             CUBBY_ARRAY_OF(cubby_int(period.since), cubby_int(period.until)), rows,
                             error);
}
