/* Passages from the knowledge bases that bear on the user's text. */
#ifndef PLUGIN_CONTEXT_RETRIEVAL_H
#define PLUGIN_CONTEXT_RETRIEVAL_H

#include "plugin/link.h"
#include "plugin/settings.h"

/* Appends {knowledge_base, id, text, metadata} to `passages`, best first. A base that fails is
 * skipped, so this fails only as link_check_stop does. */
int retrieval_search(struct link *link, const struct settings *settings, cubby_text query,
                     cubby_value *passages, cubby_error *error);

#endif
