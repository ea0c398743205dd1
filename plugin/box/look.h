/* The first look at attachments that have reached the box. */
#ifndef PLUGIN_BOX_LOOK_H
#define PLUGIN_BOX_LOOK_H

#include "plugin/box/box.h"

/* Gives each of `attachments` that has a `path` its `kind`, by content, and its first lines as
 * `head`. One that has a `short_name` is
 * moved to that name in the box's inbox, or to a numbered one if that is taken.
 *
 * This takes `exec` and the box's Python. Without them the attachments stay as they are. */
void look_at_attachments(struct box *box, cubby_value *attachments);

#endif
