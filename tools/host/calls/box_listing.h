/* A box's files as text for a chat. Any thread; blocks. */
#ifndef TOOLS_HOST_CALLS_BOX_LISTING_H
#define TOOLS_HOST_CALLS_BOX_LISTING_H

#include "box/api/client.h"

/* Appends a line for each of the newest files under `folder`, with its size. Hidden files and links
 * are left out, and control characters are escaped. */
int box_listing_append(cubby_buffer *out, client *boxes, const char *box_id, const char *folder,
                       cubby_wait wait, cubby_error *error);

#endif
