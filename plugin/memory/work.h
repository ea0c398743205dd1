/* The memory of work: records a run as it goes, and shows later runs what earlier ones did. A host
 * that cannot store it fails no run. */
#ifndef PLUGIN_MEMORY_WORK_H
#define PLUGIN_MEMORY_WORK_H

#include "plugin/context/context.h"
#include "plugin/tools/batch.h"

struct work {
    struct toolbox *toolbox;
    struct context *context;
    cubby_value *adopted;          /* The journal of a run that never stored its end, or NULL. */
    cubby_value *gone;             /* Events whose messages have left the history, as keys. */
    cubby_value *records, *record; /* Of this run's earlier messages, and of its latest. */
    cubby_value *files;
    cubby_value *step;    /* What the model last said, and any results: not yet in the record. */
    size_t entries, sent; /* How many of the turn's entries, and of its exports, are recorded. */
    cubby_request saving;
    bool saves; /* The host takes the run's progress. */
};

/* Call it before the history's checkpoint is asked for. */
void work_init(struct work *work, struct toolbox *toolbox, struct context *context);
void work_clear(struct work *work);

/* Marks the turn's last entry as a user's message. `item` is the run's context or a steering item,
 * and `attachments` have their paths in the box. */
void work_mark_message(struct context *context, const cubby_value *item,
                       const cubby_value *attachments);

/* As history_load(), with the work, and with only what this sender may see. The catalog must be
 * loaded. */
int work_load_history(struct work *work, const cubby_value *checkpoint, cubby_error *error);

/* Around each call of the model. They store the progress, which outlasts a killed process. The
 * first also takes earlier work out of the context once a sender has closed the box. */
int work_before_answer(struct work *work, cubby_error *error);
void work_after_answer(struct work *work, const cubby_value *message);

/* Before the run's last events. `failure` is its code, or NULL. Blocks for two calls. */
void work_finish(struct work *work, const char *failure);

#endif
