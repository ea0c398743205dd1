/* A request in JSON to a session that answers one line at a time, as Python and the browser do. */
#ifndef BOX_TOOLSET_WORKBENCH_ASK_H
#define BOX_TOOLSET_WORKBENCH_ASK_H

#include "box/toolset/workbench/console.h"

/* Sends `request` and collects the answer. After `seconds`, or when the wait ends, the request is
 * interrupted; if that was for time, this gives 1 and the caller has been told. */
int console_ask(session *self, const cubby_value *request, int64_t seconds, transcript *output,
                cubby_buffer *report, cubby_wait wait, cubby_error *error);

#endif
