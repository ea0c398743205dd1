/* Bringing a message's attachments into the box. Both calls give a copy of `input.attachments` in
 * which each has its `path` in the box and what look.h adds, or `not_in_box` with the reason. */
#ifndef PLUGIN_BOX_ATTACHMENTS_H
#define PLUGIN_BOX_ATTACHMENTS_H

#include "plugin/box/box.h"

/* For the run's own input. Fails if the box is needed and cannot be prepared. */
int attachments_import(struct box *box, const cubby_value *input, cubby_value **placed,
                       cubby_error *error);

/* For a message that steers the run, whose attachments the host cannot import. */
cubby_value *attachments_store(struct box *box, const cubby_value *input);

/* Whether a later message's attachment is the host's to import. It tells the user of a failure. */
bool attachment_is_imported_late(const struct box *box, const cubby_value *attachment);

#endif
