/* Counting and summarising through the host, and storing what comes of it. */
#include "plugin/context/budget.h"

#include "plugin/context/history.h"
#include "plugin/context/tokens.h"
#include "plugin/tools/shelf.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <inttypes.h>

#define UNBUDGETED_TOKENS 100000 /* The size of a request for a summary, if no window is set. */
#define MAX_SUMMARY_CALLS 64     /* Before one answer. Later runs go on from there. */

void budget_init(struct budget *budget, struct models *models, const struct settings *settings,
                 struct catalog *catalog) {
    *budget =
        (struct budget){models, settings, catalog, catalog->offered, .counts = cubby_object()};
}

void budget_clear(struct budget *budget) {
    cubby_value_clear(&budget->counts);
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
        cubby_model_query query =
            models_query(budget->models, budget->window.choice, messages, tools);
        query.timeout_ms = 0;
        CUBBY_AUTO_REQUEST cubby_request request = cubby_request_tokens(&query);
        link_call(budget->models->link, &request, &counted, NULL);
        cubby_object_set_take(budget->counts, key, CUBBY_MOVE(counted));
    }
    int64_t tokens = cubby_get_int(budget->counts, key, 0);
    return tokens > 0 && tokens <= INT32_MAX ? tokens : 0;
}

static int64_t count_loosely(struct budget *budget, const cubby_value *messages,
                             const cubby_value *tools) {
    int64_t tokens = budget->cannot_count ? 0 : count_at_host(budget, messages, tools);
    budget->cannot_count = tokens == 0;
    return tokens > 0 ? tokens : tokens_estimate(messages) + tokens_estimate(tools);
}

/* A host seldom has the model's own tokenizer, and may count a table at a third of its size. That
 * would teach a window that is far too small. */
static int64_t count_warily(struct budget *budget, const cubby_value *messages,
                            const cubby_value *tools) {
    int64_t counted = count_loosely(budget, messages, tools);
    int64_t estimated = tokens_estimate(messages) + tokens_estimate(tools);
    return counted > estimated ? counted : estimated;
}

static int64_t count(struct budget *budget, const cubby_value *messages, const cubby_value *tools) {
    return (budget->window.tokens > 0 ? count_warily : count_loosely)(budget, messages, tools);
}

static int64_t count_request(void *state, const cubby_value *messages) {
    struct budget *budget = state;
    return count(budget, messages, budget->tools);
}

cubby_value *budget_messages(struct budget *budget, const struct context *context) {
    return CUBBY_MOVE(budget->measured) ?: context_messages(context);
}

int64_t budget_count(struct budget *budget, const struct context *context) {
    CUBBY_AUTO_VALUE cubby_value *messages = context_messages(context);
    return count_warily(budget, messages, budget->tools);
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
    int64_t tokens = at_most <= max_tokens ? at_most : known + count(budget, messages, tools);
    cubby_value_clear(&budget->measured);
    /* Messages that are over the limit are about to change. */
    budget->measured = known == 0 && tokens <= max_tokens ? CUBBY_MOVE(messages) : NULL;
    return tokens;
}

static cubby_value *ask_for_summary(void *state, const cubby_value *messages) {
    struct budget *budget = state;
    /* Summaries must leave time to answer. */
    if (budget->plan_is_stale || budget->summary_calls++ >= MAX_SUMMARY_CALLS ||
        cubby_now_ms() >= budget->summaries_until_ms) {
        return NULL;
    }
    CUBBY_AUTO_VALUE cubby_value *summary = NULL;
    cubby_error error = {0};
    struct window *window = &budget->window;
    int status = window_ask_aside(window, messages, &summary, &error);
    int64_t tokens = status < 0 ? count_warily(budget, messages, NULL) : 0;
    /* The trials may show that the model only streams. */
    if (status < 0 && !window->only_streams && window_may_be_cause(window, tokens, &error) &&
        window->only_streams) {
        status = window_ask_aside(window, messages, &summary, &error);
    }
    if (status == 0) {
        /* A summary of what a server cut without a word would lose the rest for good. */
        int64_t limit = window_input_tokens(window);
        window_check_cut(window, window->read, messages, NULL);
        budget->plan_is_stale = window_input_tokens(window) != limit;
        window->was_cut = false;
        return budget->plan_is_stale ? NULL : CUBBY_MOVE(summary);
    }
    if (window_is_cause(window, tokens, &error) && window_lower(window, tokens, &error)) {
        budget->lowered = budget->plan_is_stale = true;
    } else {
        budget->summaries_until_ms = 0;
        cubby_log(CUBBY_LOG_WARNING,
                  "run %s: there is no summary, so a later run will ask again: %s",
                  cubby_run_id(budget->models->link->run), error.message);
    }
    return NULL;
}

static struct compactor compactor_for(struct budget *budget) {
    budget->plan_is_stale = false;
    return (struct compactor){.max_tokens =
                                  window_input_tokens(&budget->window) ?: UNBUDGETED_TOKENS,
                              .keep_recent_tokens = budget->settings->keep_recent_tokens,
                              .summary_tokens = budget->settings->summary_tokens,
                              .tools = budget->tools,
                              .count = count_request,
                              .ask = ask_for_summary,
                              .state = budget};
}

static void store_summary(struct budget *budget) {
    const struct compaction *unstored = &budget->unstored;
    if (unstored->summary) {
        history_store_checkpoint(budget->models->link, unstored->summary, unstored->covers_until,
                                 unstored->tokens_before);
    }
    compaction_clear(&budget->unstored);
}

static void keep_outcome(struct budget *budget, struct compaction *outcome) {
    if (outcome->summary && !budget->inexact) {
        compaction_clear(&budget->unstored);
        budget->unstored = *outcome;
        outcome->summary = outcome->covers_until = NULL;
    }
    budget->inexact |= outcome->inexact;
    budget->reported_tokens = 0;
}

/* Only at a run's start: later, it would spoil the provider's cache for nothing. */
static void fold_history(struct budget *budget, struct context *context) {
    size_t kept = (size_t)budget->settings->history_limit;
    if (!budget->models->serving && compact_count_messages(context->history) / 2 >= kept) {
        struct compactor compactor = compactor_for(budget);
        AUTO_COMPACTION struct compaction outcome = compact_history(context, &compactor, kept);
        keep_outcome(budget, &outcome);
    }
}

/* 0 if they are within the window. */
static int64_t tokens_if_over(struct budget *budget, const struct context *context) {
    int64_t max_tokens = window_input_tokens(&budget->window);
    int64_t tokens = max_tokens > 0 ? measure(budget, context, max_tokens) : 0;
    return tokens > max_tokens ? tokens : 0;
}

static bool fit_tools(struct budget *budget) {
    bool changed = shelf_fit(budget->catalog, window_input_tokens(&budget->window));
    if (changed) {
        cubby_value_free(budget->counts);
        budget->counts = cubby_object();
        budget->reported_tokens = 0;
    }
    return changed;
}

/* Starts again whenever a summary's own request shows that the window is smaller still. */
static bool fit(struct budget *budget, struct context *context) {
    cubby_value_clear(&budget->measured);
    for (int64_t tokens; (tokens = tokens_if_over(budget, context)) > 0;) {
        struct compactor compactor = compactor_for(budget);
        cubby_log(CUBBY_LOG_INFO, "run %s: compacting %" PRId64 " tokens to at most %" PRId64,
                  cubby_run_id(budget->models->link->run), tokens, compactor.max_tokens);
        CUBBY_AUTO_VALUE cubby_value *before = compact_save(context);
        AUTO_COMPACTION struct compaction outcome = compact(context, &compactor, tokens);
        if (!budget->plan_is_stale) {
            keep_outcome(budget, &outcome);
            return outcome.shrank;
        }
        compact_restore(context, before);
    }
    return false;
}

void budget_begin(struct budget *budget, struct context *context, const cubby_value *choice) {
    if (budget->window.choice != choice || budget->guess_failed) {
        budget->window = window_open(budget->models, budget->settings, choice);
        budget->guess_failed = false;
        cubby_value_free(budget->counts);
        budget->counts = cubby_object();
    }
    cubby_wait wait = budget->models->link->wait;
    budget->summaries_until_ms = wait.deadline_ms == CUBBY_NEVER
                                     ? CUBBY_NEVER
                                     : cubby_now_ms() + cubby_wait_left_ms(wait) / 2;
    budget->summary_calls = 0;
    budget->lowered = false;
    budget->before = compact_save(context);
    if (budget->window.tokens > 0 && tokens_if_over(budget, context) > 0) {
        window_check_growth(&budget->window);
    }
    fit_tools(budget);
    fold_history(budget, context);
    fit(budget, context);
    if (!budget->lowered) {
        store_summary(budget);
    }
}

bool budget_tighten(struct budget *budget, struct context *context, int64_t tokens,
                    const cubby_error *refusal) {
    budget->lowered |= window_lower(&budget->window, tokens, refusal);
    budget->reported_tokens = 0;
    bool has_fewer_tools = fit_tools(budget);
    return fit(budget, context) || has_fewer_tools;
}

void budget_end(struct budget *budget, struct context *context, bool answered) {
    if (answered) {
        store_summary(budget);
        if (budget->lowered) {
            window_store(&budget->window);
        }
        /* After a cut, the report is of what was left. */
        budget->reported_tokens = budget->window.was_cut ? 0 : budget->models->turn_tokens;
        budget->window.was_cut = false;
        budget->reported_entries = cubby_count(context->turn) + 1;
    } else {
        budget->guess_failed = budget->lowered;
        budget->inexact = false;
        compact_restore(context, budget->before);
        compaction_clear(&budget->unstored);
    }
    cubby_value_clear(&budget->measured);
    cubby_value_clear(&budget->before);
}
