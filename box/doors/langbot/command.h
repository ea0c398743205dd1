/* Starting processes in a lease. Any thread; the calls block. */
#ifndef BOX_DOORS_LANGBOT_COMMAND_H
#define BOX_DOORS_LANGBOT_COMMAND_H

#include "box/doors/langbot/leases.h"
#include "box/engine/process.h"

/* Readies the workspace and starts `spec` with these `extra_mounts`. What the user should be told
 * is appended to `notes`, which may be NULL. */
int command_start(lease *one, process_spec spec, const cubby_value *extra_mounts,
                  cubby_buffer *notes, cubby_wait wait, process **started, cubby_error *error);

/* Runs a BoxSpec's command and gives a BoxExecutionResult. If the wait ends, it is killed. */
int command_run(lease *one, const cubby_value *spec, cubby_wait wait, cubby_value **result,
                cubby_error *error);

#endif
