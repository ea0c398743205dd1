/* Cubby's host keeps jobs itself. In LangBot they are built on `exec`. */
#include "plugin/commands/call.h"

#include "plugin/tools/langbot/exec.h"
#include "plugin/tools/langbot/workbench.h"

#include <string.h>

void command_call_clear(struct command_call *call) {
    cubby_request_clear(&call->request);
    cubby_value_clear(&call->job);
    cubby_value_clear(&call->sent);
}

int command_call_init_take(struct command_call *call, struct sandbox *sandbox, const char *tool,
                           const cubby_value *parameters, cubby_value *job, cubby_error *error) {
    command_call_clear(call);
    *call = (struct command_call){sandbox, tool, parameters != NULL, job};
    if (box_is_in_langbot(sandbox->box)) {
        if (strcmp(tool, "exec") == 0) {
            call->sent = langbot_exec_wrap(sandbox, parameters, job);
        } else {
            CUBBY_TRY(langbot_session_wrap(sandbox, tool, parameters, job, &call->sent, error));
        }
        call->request = cubby_request_tool("exec", call->sent);
        return 0;
    }
    call->sent = parameters ? cubby_value_ref(parameters) : cubby_object();
    call->request = cubby_request_tool(tool, call->sent);
    if (job) {
        cubby_object_set_take(call->request.data, "job", cubby_value_ref(job));
    }
    return 0;
}

int command_call_finish(struct command_call *call, cubby_wait wait, cubby_value **result,
                        cubby_error *error) {
    if (!box_is_in_langbot(call->sandbox->box)) {
        return cubby_request_finish(&call->request, wait, result, error);
    }
    CUBBY_AUTO_VALUE cubby_value *given = NULL;
    if (cubby_request_finish(&call->request, wait, &given, error) < 0) {
        CUBBY_TRY(sandbox_recover(call->sandbox, "exec", call->sent, &given, error));
    }
    if (strcmp(call->tool, "exec") != 0) {
        return langbot_session_result(call->sandbox, given, result, error);
    }
    *result = langbot_exec_result(given, call->job, call->starts);
    return *result ? 0
                   : cubby_fail(error, CUBBY_UNAVAILABLE, "cannot see how the command is doing: %s",
                                cubby_get_string(given, "stderr", ""));
}

/* The shell says "running" of a command that the model started without blocking, with a code. */
bool command_goes_on(const cubby_value *result) {
    return cubby_text_equals(cubby_get_text(result, "status"), "running") &&
           !cubby_get(result, "exit_code");
}
