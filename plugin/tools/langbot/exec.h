/* The model's commands in LangBot, whose own runtime uses `sh` and knows nothing of the run's time
 * zone, kills a command after 120 s, and passes on 4,000 characters of each stream. */
#ifndef PLUGIN_TOOLS_LANGBOT_EXEC_H
#define PLUGIN_TOOLS_LANGBOT_EXEC_H

#include "plugin/tools/sandbox.h"

/* Parameters for `exec` that serve `job`, as in plugin/commands/call.h. With the model's
 * `parameters` they start its command, in bash and in the zone. With NULL they follow it. */
cubby_value *langbot_exec_wrap(struct sandbox *sandbox, const cubby_value *parameters,
                               const cubby_value *job);

/* The job's result from that of the `exec`, which `started` it or followed it. A notice says where
 * each stream that was cut is whole. NULL if a follower failed, which says nothing of the job. */
cubby_value *langbot_exec_result(const cubby_value *result, const cubby_value *job, bool started);

#endif
