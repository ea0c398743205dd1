/* The table `turns`. */
#include "tools/host/store/token_use.h"

#include <cubby/wait.h>

static int64_t count_at(const cubby_value *usage, const char *path) {
    int64_t count = cubby_as_int(cubby_get_path(usage, path), 0);
    return count > 0 && count <= INT32_MAX ? count : 0;
}

void token_use_add(token_use *use, const cubby_value *usage) {
    int64_t input = count_at(usage, "prompt_tokens"), output = count_at(usage, "completion_tokens");
    use->calls++;
    use->unreported_calls += input + output == 0;
    use->input += input;
    use->cached += count_at(usage, "prompt_tokens_details.cached_tokens");
    use->output += output;
    use->reasoning += count_at(usage, "completion_tokens_details.reasoning_tokens");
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

int token_use_sum(database *database, const char *launcher, const char *conversation,
                  int64_t max_turns, token_use *sum, int64_t *turns, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(
        database,
        "SELECT count(*) AS turns, sum(calls) AS calls, sum(unreported_calls) AS unreported,"
        " sum(input_tokens) AS input, sum(cached_tokens) AS cached, sum(output_tokens) AS output,"
        " sum(reasoning_tokens) AS reasoning FROM (SELECT * FROM turns WHERE launcher = ?1"
        " AND (?2 IS NULL OR conversation = ?2) ORDER BY seq DESC LIMIT ?3)",
        CUBBY_ARRAY_OF(cubby_string(launcher), cubby_string(conversation), cubby_int(max_turns)),
        &rows, error));
    const cubby_value *row = cubby_at(rows, 0);
    *turns = cubby_get_int(row, "turns", 0);
    *sum = (token_use){cubby_get_int(row, "calls", 0),  cubby_get_int(row, "unreported", 0),
                       cubby_get_int(row, "input", 0),  cubby_get_int(row, "cached", 0),
                       cubby_get_int(row, "output", 0), cubby_get_int(row, "reasoning", 0)};
    return 0;
}
