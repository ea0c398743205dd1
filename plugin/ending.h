/* How a run ends: what the chat is told, and what the host and the operator are. */
#ifndef PLUGIN_ENDING_H
#define PLUGIN_ENDING_H

#include "plugin/agent_state.h"

/* For a stop that begins a run: ends what earlier turns left running, and gives the answer. */
cubby_value *ending_stop_earlier(struct agent *agent);

/* After the work has failed with `error`: settles `agent->failure`, and gives its code. After a
 * stop, it also ends the chat's commands. */
const char *ending_diagnose(struct agent *agent, cubby_error *error);

/* After the work has gone well: takes no more messages, and finds out what is still running. */
void ending_prepare_answer(struct agent *agent);

/* Each sends the run's last events, with the files that wait. */
void ending_send_answer(struct agent *agent);
void ending_send_failure(struct agent *agent, const cubby_error *error);

#endif
