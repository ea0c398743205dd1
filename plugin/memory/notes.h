/* What users ask to have remembered. Notes outlast a conversation, and need no box. */
#ifndef PLUGIN_MEMORY_NOTES_H
#define PLUGIN_MEMORY_NOTES_H

#include "plugin/context/context.h"
#include "plugin/tools/catalog.h"

#define NOTES_TOOL "notes"

struct notes {
    struct link *link;
    struct context *context; /* Its `notes` are kept up to date. */
    bool offered;            /* NOTES_TOOL is this one, and not a host's tool of that name. */
};

/* Shows the notes, and adds their tool to a loaded catalog. */
void notes_offer(struct notes *notes, struct catalog *catalog);

/* Serves one call, wholly or not at all. `result` is text. */
int notes_call(struct notes *notes, const cubby_value *parameters, cubby_value **result,
               cubby_error *error);

/* If the run's message is /notes, /remember or /forget, does that and gives the text for the chat;
 * else NULL. The caller frees it. */
cubby_value *notes_command(struct notes *notes);

#endif
