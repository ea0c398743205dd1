/* Running the tool calls of one answer. */
#ifndef PLUGIN_TOOLS_BATCH_H
#define PLUGIN_TOOLS_BATCH_H

#include "plugin/box/export.h"
#include "plugin/commands/commands.h"
#include "plugin/memory/notes.h"
#include "plugin/output.h"
#include "plugin/tools/catalog.h"
#include "plugin/tools/kept.h"

struct toolbox {
    struct output *output;
    struct box *box;
    struct exports *exports;
    struct catalog catalog;
    struct sandbox sandbox;
    struct kept kept;
    struct running running;
    struct notes notes;
    int64_t input_tokens; /* What one request to the model may hold; 0 for any. */
};

void toolbox_init(struct toolbox *toolbox, struct output *output, struct exports *exports);
void toolbox_clear(struct toolbox *toolbox);

/* Exports an answer that is too long for a message as the file answer.md, if the run can send
 * files that way. */
void toolbox_attach_answer(struct toolbox *toolbox, cubby_text answer);

struct batch {
    cubby_value *messages; /* The answer as it is replayed, then the results in its order. */
    cubby_value *images;   /* Image parts from those results. */
    bool waited;           /* It only spent time on a command that was running already. */
    bool terminates;       /* Every result asked to end the run. */
};

#define AUTO_BATCH CUBBY_CLEANUP(batch_clear)
void batch_clear(struct batch *batch);

/* Announces and runs an answer's calls, each after all before it that it could affect or be
 * affected by. A call's failure is its result. This fails only if the run
 * must stop or an export was fatal, and gives every call a result even then. */
int batch_run(struct batch *batch, struct toolbox *toolbox, const cubby_value *answer,
              cubby_error *error);

#endif
