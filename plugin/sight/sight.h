/* What the model is shown of documents and images. Both calls may block, and neither fails: what
 * cannot be shown becomes a line that says why. The caller frees what it is given. */
#ifndef PLUGIN_SIGHT_SIGHT_H
#define PLUGIN_SIGHT_SIGHT_H

#include "plugin/tools/sandbox.h"

/* A sandbox tool's result. If `read` has marked it `binary`, this gives the file's text and images
 * in its place, within `max_chars`. A model with no vision gets no images. */
cubby_value *sight_result(struct sandbox *sandbox, const cubby_value *parameters,
                          const cubby_value *given, size_t max_chars);

/* A user's message, with images that providers take. `attachments` have been
 * placed in the box, or marked as not in it. */
cubby_value *sight_message_take(struct box *box, cubby_value *message,
                                const cubby_value *attachments);

#endif
