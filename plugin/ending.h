/* How a run ends: what the chat is told, and what the host and the operator are. */
#ifndef PLUGIN_ENDING_H
#define PLUGIN_ENDING_H

#include "plugin/agent_state.h"

/* After the work has failed with `error`: settles `agent->failure`, and gives its code. */
const char *ending_diagnose(struct agent *agent, cubby_error *error);

/* Each sends the run's last events, with the files that wait. */
void ending_send_answer(struct agent *agent);
void ending_send_failure(struct agent *agent, const cubby_error *error);

#endif
