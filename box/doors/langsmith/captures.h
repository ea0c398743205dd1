/* Snapshots that are being taken. A client waits only seconds for an answer and then polls, so
 * each has a thread, and a ticket that stands for its id meanwhile. Any thread. */
#ifndef BOX_DOORS_LANGSMITH_CAPTURES_H
#define BOX_DOORS_LANGSMITH_CAPTURES_H

#include "box/engine/engine.h"

typedef struct capture_table capture_table;

/* NULL without memory. */
capture_table *capture_table_new(void);

/* Cancels what is unfinished. Accepts NULL. */
void capture_table_free(capture_table *table);

/* `plan` is {id: the ticket, name, tag, notes, ...}. CUBBY_LIMIT if too many are being taken. */
int capture_begin(capture_table *table, box *box, const cubby_value *plan, cubby_error *error);

/* Waits for a capture to end, and gives its snapshot. If the wait ends first, or it has failed,
 * gives its plan with `status`, and a `failure` {code, message}. NULL for an unknown ticket. */
cubby_value *capture_await(capture_table *table, const char *ticket, cubby_wait wait);

#endif
