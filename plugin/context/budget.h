/* Keeping a run's requests within the model's window, with as few host calls as that takes. */
#ifndef PLUGIN_CONTEXT_BUDGET_H
#define PLUGIN_CONTEXT_BUDGET_H

#include "plugin/context/compact.h"
#include "plugin/model/window.h"
#include "plugin/tools/catalog.h"

struct budget {
    struct models *models;
    const struct settings *settings;
    struct catalog *catalog;
    const cubby_value *tools;
    struct window window;    /* Of the model that is being asked. */
    cubby_value *counts;     /* By digest of what was counted. */
    bool cannot_count;       /* The host has failed to, so estimates serve. */
    int64_t reported_tokens; /* What the last turn said it used, or 0. */
    size_t reported_entries; /* How many entries of the turn that covers. */
    bool inexact;            /* The summary has excerpts or a gap, so it must not be stored. */
    bool guess_failed;       /* The window was lowered, and that brought no answer. */

    /* From budget_begin() to budget_end(). */
    cubby_value *before;        /* The context's sections as they were. */
    cubby_value *measured;      /* The request's messages, if fitting has laid them out. */
    bool lowered;               /* The window is a guess that no answer has borne out yet. */
    struct compaction unstored; /* The last summary that was written under that guess. */
    bool plan_is_stale;         /* It was lowered during the compaction that is under way. */
    int64_t summaries_until_ms;
    int summary_calls;
};

void budget_init(struct budget *budget, struct models *models, const struct settings *settings,
                 struct catalog *catalog);
void budget_clear(struct budget *budget);

/* Before a model is asked: fits the context to what is known of its window. Once history has twice
 * the messages of `context-history-fetch-limit`, all but that many are summarised in any case. */
void budget_begin(struct budget *budget, struct context *context, const cubby_value *choice);

/* The messages of the context's request. It must not have changed since it was last fitted. */
cubby_value *budget_messages(struct budget *budget, const struct context *context);

/* The tokens of the context's request. */
int64_t budget_count(struct budget *budget, const struct context *context);

/* After that model refused `tokens` as too long: lowers its window, and compacts the context to it.
 * False if nothing shrank. */
bool budget_tighten(struct budget *budget, struct context *context, int64_t tokens,
                    const cubby_error *refusal);

/* If the model answered, stores what was learned; call it before the answer is added. If not, puts
 * the context back as it was. */
void budget_end(struct budget *budget, struct context *context, bool answered);

#endif
