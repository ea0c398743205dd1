/* The tables `turns` and `spending`. */
#include "tools/host/store/token_use.h"

#include <cubby/wait.h>
#include <stddef.h>

#define SUMS                                                                                 \
    "sum(turns) AS turns, sum(calls) AS calls, sum(unreported) AS unreported, sum(input) AS" \
    " input, sum(cached) AS cached, sum(output) AS output, sum(reasoning) AS reasoning,"     \
    " sum(estimated) AS estimated, sum(cpu_ms) AS cpu_ms"

static const struct {
    const char *column;
    size_t offset;
} counts[] = {
    {"turns", offsetof(token_use, turns)},
    {"calls", offsetof(token_use, calls)},
    {"unreported", offsetof(token_use, unreported_calls)},
    {"input", offsetof(token_use, input)},
    {"cached", offsetof(token_use, cached)},
    {"output", offsetof(token_use, output)},
    {"reasoning", offsetof(token_use, reasoning)},
    {"estimated", offsetof(token_use, estimated)},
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

int token_use_charge(database *database, const cubby_value *spender, const token_use *use,
                     cubby_error *error) {
    cubby_value *row = token_use_value(use);
    cubby_object_merge(row, spender);
    return database_run_unsynced_take(
        database,
        "INSERT INTO spending SELECT column1, :launcher, :conversation, :sender, :account, :chat,"
        " :turns, :calls, :unreported, :input, :cached, :output, :reasoning, :estimated, :cpu_ms"
        " FROM (VALUES (0), (max(:at / 900, 1) * 900)) WHERE true ON CONFLICT DO UPDATE SET"
        " turns = turns + :turns, calls = calls + :calls, unreported = unreported + :unreported,"
        " input = input + :input, cached = cached + :cached, output = output + :output,"
        " reasoning = reasoning + :reasoning, estimated = estimated + :estimated,"
        " cpu_ms = cpu_ms + :cpu_ms",
        row, NULL, error);
}

int token_use_store(database *database, const turn_record *turn, cubby_error *error) {
    const token_use *use = &turn->use;
    return database_run_take(
        database, "INSERT INTO turns VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        CUBBY_ARRAY_OF(cubby_string(turn->run_id), cubby_string(turn->launcher),
                       cubby_string(turn->conversation), cubby_string(turn->sender),
                       cubby_int(cubby_epoch_ms() / 1000), cubby_string(turn->status),
                       cubby_string(turn->reuse_key), cubby_int(use->calls),
                       cubby_int(use->unreported_calls), cubby_int(use->input),
                       cubby_int(use->cached), cubby_int(use->output), cubby_int(use->reasoning)),
        NULL, error);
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
        "SELECT calls, unreported_calls AS unreported, input_tokens AS input,"
        " cached_tokens AS cached, output_tokens AS output, reasoning_tokens AS reasoning"
        " FROM turns WHERE launcher = ? ORDER BY seq DESC LIMIT 1",
        CUBBY_ARRAY_OF(cubby_string(launcher)), use, error);
}

int token_use_sum(database *database, const char *launcher, const char *conversation,
                  token_use *sum, cubby_error *error) {
    return read_one_take(database,
                         "SELECT " SUMS " FROM spending WHERE at = 0 AND launcher = ?1"
                         " AND (?2 IS NULL OR conversation = ?2)",
                         CUBBY_ARRAY_OF(cubby_string(launcher), cubby_string(conversation)), sum,
                         error);
}

int token_use_list(database *database, use_period period, cubby_value **rows, cubby_error *error) {
    bool is_all = period.since <= 0 && period.until == INT64_MAX;
    int64_t since = is_all ? 0 : period.since > 0 ? period.since : 1;
    return database_run_take(database,
                             "SELECT account, chat, sender, " SUMS " FROM spending"
                             " WHERE at >= ? AND at < ? GROUP BY account, chat, sender",
                             CUBBY_ARRAY_OF(cubby_int(since), cubby_int(is_all ? 1 : period.until)),
                             rows, error);
}
