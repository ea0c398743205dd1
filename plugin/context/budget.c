/* Counting and summarising through the host, for compaction. */
#include "plugin/context/budget.h"

#include "plugin/context/compact.h"
#include "plugin/context/history.h"
#include "plugin/context/message.h"
#include "plugin/context/shorten.h"
#include "plugin/context/tokens.h"
#include "plugin/model/answer.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <inttypes.h>

#define UNBUDGETED_TOKENS 100000 /* The size of a request for a summary, if no window is set. */

void budget_init(struct budget *budget, struct models *models, const struct settings *settings,
                 const cubby_value *tools) {
    int64_t max_tokens = settings_input_tokens(settings, models->link->context);
    *budget = (struct budget){models, settings, tools, max_tokens, cubby_object()};
}

void budget_clear(struct budget *budget) {
    cubby_value_clear(&budget->counts);
}

void budget_note_turn(struct budget *budget, const struct context *context) {
    budget->reported_tokens = budget->models->turn_tokens;
    budget->reported_entries = cubby_count(context->turn) + 1;
}

/* 0 if the host cannot say. */
static int64_t count_at_host(struct budget *budget, const cubby_value *messages,
                             const cubby_value *tools) {
    char key[CUBBY_SHA256_HEX_SIZE];
    CUBBY_AUTO_VALUE cubby_value *subject =
        CUBBY_ARRAY_OF(cubby_value_ref(messages), cubby_bool(tools != NULL));
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(subject), *counted = NULL;
    cubby_sha256_hex(key, cubby_as_text(json));
    if (!cubby_get(budget->counts, key)) {
        cubby_model_query query = models_primary_query(budget->models, messages, tools);
        query.timeout_ms = 0;
        CUBBY_AUTO_REQUEST cubby_request request = cubby_request_tokens(&query);
        link_call(budget->models->link, &request, &counted, NULL);
        cubby_object_set_take(budget->counts, key, CUBBY_MOVE(counted));
    }
    int64_t tokens = cubby_get_int(budget->counts, key, 0);
    return tokens > 0 && tokens <= INT32_MAX ? tokens : 0;
}

static int64_t count(struct budget *budget, const cubby_value *messages, const cubby_value *tools) {
    int64_t tokens = budget->cannot_count ? 0 : count_at_host(budget, messages, tools);
    budget->cannot_count = tokens == 0;
    return tokens > 0 ? tokens : tokens_estimate(messages) + tokens_estimate(tools);
}

static int64_t count_request(void *state, const cubby_value *messages) {
    struct budget *budget = state;
    return count(budget, messages, budget->tools);
}

static cubby_value *ask_for_summary(void *state, const cubby_value *messages) {
    struct models *models = ((struct budget *)state)->models;
    cubby_model_query query = models_primary_query(models, messages, NULL);
    /* A summary that never comes must leave time to answer from excerpts. */
    query.timeout_ms = query.timeout_ms / 2 + 1;
    CUBBY_AUTO_REQUEST cubby_request request = cubby_request_model(&query);
    request.timeout_ms = query.timeout_ms;
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    cubby_error error = {0};
    if (link_call(models->link, &request, &reply, &error) < 0) {
        cubby_log(CUBBY_LOG_WARNING, "run %s: keeping excerpts, as there is no summary: %s",
                  cubby_run_id(models->link->run), error.message);
        return NULL;
    }
    AUTO_ANSWER struct answer answer;
    answer_init(&answer, true);
    answer_add_message(&answer, cubby_get(reply, "message"), NULL);
    answer_end(&answer);
    return cubby_string_take(&answer.text);
}

/* The context's tokens; or, if it is plainly within `max_tokens`, some number that is too. */
static int64_t measure(struct budget *budget, const struct context *context, int64_t max_tokens) {
    int64_t known = budget->reported_tokens;
    CUBBY_AUTO_VALUE cubby_value *messages = known > 0 ? cubby_array() : context_messages(context);
    for (size_t i = budget->reported_entries; known > 0 && i < cubby_count(context->turn); i++) {
        cubby_array_push_take(messages, cubby_value_ref(entry_message(context->turn, i)));
    }
    const cubby_value *tools = known > 0 ? NULL : budget->tools;
    int64_t at_most = known + tokens_at_most(messages) + tokens_at_most(tools);
    return at_most <= max_tokens ? at_most : known + count(budget, messages, tools);
}

static struct compactor compactor_for(struct budget *budget, int64_t max_tokens) {
    return (struct compactor){.max_tokens = max_tokens,
                              .keep_recent_tokens = budget->settings->keep_recent_tokens,
                              .summary_tokens = budget->settings->summary_tokens,
                              .tools = budget->tools,
                              .count = count_request,
                              .ask = ask_for_summary,
                              .state = budget};
}

void budget_fold_history(struct budget *budget, struct context *context) {
    size_t kept = (size_t)budget->settings->history_limit;
    if (cubby_count(context->history) / 2 < kept) {
        return;
    }
    int64_t tokens = entries_tokens(context->history);
    struct compactor compactor =
        compactor_for(budget, budget->max_tokens > 0 ? budget->max_tokens : UNBUDGETED_TOKENS);
    AUTO_COMPACTION struct compaction outcome = compact_history(context, &compactor, kept);
    if (outcome.summary && outcome.covers_until) {
        history_store_checkpoint(budget->models->link, outcome.summary, outcome.covers_until,
                                 tokens);
    }
}

static bool fit(struct budget *budget, struct context *context, int64_t max_tokens) {
    int64_t tokens = max_tokens > 0 ? measure(budget, context, max_tokens) : 0;
    if (tokens <= max_tokens) {
        return false;
    }
    struct link *link = budget->models->link;
    cubby_log(CUBBY_LOG_INFO, "run %s: compacting %" PRId64 " tokens to at most %" PRId64,
              cubby_run_id(link->run), tokens, max_tokens);
    struct compactor compactor = compactor_for(budget, max_tokens);
    AUTO_COMPACTION struct compaction outcome = compact(context, &compactor, tokens);
    budget->reported_tokens = 0;
    if (outcome.summary && outcome.covers_until && !budget->summarised) {
        history_store_checkpoint(link, outcome.summary, outcome.covers_until, tokens);
    }
    budget->summarised |= outcome.summary != NULL;
    return outcome.shrank;
}

void budget_fit(struct budget *budget, struct context *context) {
    fit(budget, context, budget->max_tokens);
}

bool budget_tighten(struct budget *budget, struct context *context) {
    return fit(budget, context, budget->max_tokens * 3 / 4);
}
