/* What the model is told of a message's attachments. Pure. */
#ifndef PLUGIN_CONTEXT_ATTACHED_H
#define PLUGIN_CONTEXT_ATTACHED_H

#include <cubby/value.h>

/* The kind of fence that the text goes in. */
#define ATTACHED_FENCE "attachments"

/* A line for each of the attachments that plugin/box/attachments.h gives, and its first lines.
 * NULL if there are none. The caller frees it. */
cubby_value *attached_text(const cubby_value *attachments);

#endif
