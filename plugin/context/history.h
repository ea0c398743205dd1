/* The conversation so far, from the host's transcript and the last checkpoint. */
#ifndef PLUGIN_CONTEXT_HISTORY_H
#define PLUGIN_CONTEXT_HISTORY_H

#include "plugin/context/context.h"
#include "plugin/link.h"
#include "plugin/settings.h"

/* The request for the stored checkpoint, to be sent beside others. */
cubby_request history_checkpoint_request(const struct link *link);

/* Fills the context's summary, and its history with all that the summary does not cover, or with
 * one page if summaries are off. `stored` is that request's result, or NULL. A host that offers no
 * history leaves them empty. */
int history_load(struct link *link, const cubby_value *stored, const struct settings *settings,
                 struct context *context, cubby_error *error);

/* Saves a summary for later runs. If the host cannot, they summarise again. */
void history_store_checkpoint(struct link *link, const cubby_value *summary,
                              const cubby_value *covers_until, int64_t tokens_before);

#endif
