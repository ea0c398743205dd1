/* The lasting `shell` and `python` in LangBot, which has only `exec`. A process in the box keeps
 * them, and each call is one short command that talks to it. Parameters and results are those of
 * Cubby's own host. */
#ifndef PLUGIN_TOOLS_LANGBOT_WORKBENCH_H
#define PLUGIN_TOOLS_LANGBOT_WORKBENCH_H

#include "plugin/tools/sandbox.h"

/* The tools that the agent adds to this run's, as a model query takes them. None unless
 * the host is LangBot and grants `exec`. */
cubby_value *langbot_session_tools(const struct box *box);

/* Gives the parameters of the one `exec` that makes a call, which ends within 120 s.
 *
 * `job` is as in plugin/commands/call.h. With none, the call waits for its own end, 100 s at most.
 * With `parameters` the job starts; with NULL it is followed. */
int langbot_session_wrap(struct sandbox *sandbox, const char *tool, const cubby_value *parameters,
                         const cubby_value *job, cubby_value **sent, cubby_error *error);

/* The call's result, from that of its `exec`. Blocks to fetch a long one. */
int langbot_session_result(struct sandbox *sandbox, const cubby_value *given, cubby_value **result,
                           cubby_error *error);

#endif
