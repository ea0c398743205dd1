/* Serving `run_runner`. */
#ifndef SDK_RUNNER_RUN_H
#define SDK_RUNNER_RUN_H

#include "sdk/net/rpc.h"

#include <cubby/plugin.h>

/* Calls `runner` on this thread, and sees that the stream has an ending. */
int plugin_run_serve(rpc_request *request, cubby_runner *runner, const cubby_value *manifest,
                     cubby_error *error);

#endif
