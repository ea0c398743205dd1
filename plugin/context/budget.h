/* Keeping a run's requests within the model's window, with as few host calls as that takes. */
#ifndef PLUGIN_CONTEXT_BUDGET_H
#define PLUGIN_CONTEXT_BUDGET_H

#include "plugin/context/context.h"
#include "plugin/model/model.h"
#include "plugin/settings.h"

struct budget {
    struct models *models;
    const struct settings *settings;
    const cubby_value *tools;
    int64_t max_tokens;      /* 0 for no budget. */
    cubby_value *counts;     /* By digest of what was counted. */
    bool cannot_count;       /* The host has failed to, so estimates serve. */
    bool summarised;         /* Only the first summary becomes a checkpoint. */
    int64_t reported_tokens; /* What the last turn said it used, or 0. */
    size_t reported_entries; /* How many entries of the turn that covers. */
};

void budget_init(struct budget *budget, struct models *models, const struct settings *settings,
                 const cubby_value *tools);
void budget_clear(struct budget *budget);

/* After a turn, and before its answer is added: starts later counts from its reported total. */
void budget_note_turn(struct budget *budget, const struct context *context);

/* Once history has twice the messages of `context-history-fetch-limit`, folds all but that many
 * into the summary. A long chat then costs little, and fits a window smaller than the one set. */
void budget_fold_history(struct budget *budget, struct context *context);

/* Compacts the context if it is over the budget. */
void budget_fit(struct budget *budget, struct context *context);

/* After an overflow: compacts to three quarters of the budget. False if nothing shrank. */
bool budget_tighten(struct budget *budget, struct context *context);

#endif
