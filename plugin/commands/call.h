/* One request to the host about a job: a call of `exec`, `shell` or `python` that may outlast the
 * request. The box must be prepared.
 *
 * A job is {name, limit_sec, wait_sec, stop}. The reply is the tool's result, or else one whose
 * `status` is "running", "stopped" or "lost". Giving a request up leaves its job running. */
#ifndef PLUGIN_COMMANDS_CALL_H
#define PLUGIN_COMMANDS_CALL_H

#include "plugin/tools/sandbox.h"

struct command_call {
    struct sandbox *sandbox;
    const char *tool;
    bool starts;
    cubby_value *job, *sent;
    cubby_request request; /* The caller sends it, and waits for it. */
};

#define AUTO_COMMAND_CALL CUBBY_CLEANUP(command_call_clear)
void command_call_clear(struct command_call *call);

/* `tool` is borrowed. `parameters` are the model's, to start the job; NULL follows it. With no
 * `job`, this is a plain call of the shell. */
int command_call_init_take(struct command_call *call, struct sandbox *sandbox, const char *tool,
                           const cubby_value *parameters, cubby_value *job, cubby_error *error);

/* Takes the reply, if it comes within `wait`. It may block for short calls of its own. */
int command_call_finish(struct command_call *call, cubby_wait wait, cubby_value **result,
                        cubby_error *error);

/* Whether a result says that its job has not ended. */
bool command_goes_on(const cubby_value *result);

#endif
