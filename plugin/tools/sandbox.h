/* Calls of the host's sandbox tools, which outlast a restart of LangBot's box service. The box must
 * be prepared. */
#ifndef PLUGIN_TOOLS_SANDBOX_H
#define PLUGIN_TOOLS_SANDBOX_H

#include "plugin/box/box.h"

struct sandbox {
    struct box *box;
    bool kit_sent_for_exec, kit_sent_for_session; /* See langbot/kit.h. */
    bool has_stand_ins;                           /* See plugin/box/stage.h. */
};

/* Follows a call that failed with `error`. If that was for want of the box service and the call
 * never began, this waits for the service and makes it again. Gives 0 and the result, or a code.
 * `error` changes only if there is something truer to say. */
int sandbox_recover(struct sandbox *sandbox, const char *tool, const cubby_value *parameters,
                    cubby_value **result, cubby_error *error);

/* A call that the agent makes for itself, about which a host does not ask the user. */
cubby_request sandbox_own_request(const char *tool, const cubby_value *parameters);

/* Parameters for such an `exec`. They tell Cubby's box service that no model sees the result, so
 * that it keeps its news of the box for a later one. */
cubby_value *sandbox_script_take(cubby_value *script);

/* Appends a command that runs the Python program `source`, with `input` as JSON on its standard
 * input. It sees only Python's own modules. */
void sandbox_append_python(cubby_buffer *script, const char *source, const cubby_value *input);

/* Makes such a call, and recovers as above. */
int sandbox_call(struct sandbox *sandbox, const char *tool, const cubby_value *parameters,
                 cubby_value **result, cubby_error *error);

/* The same for `exec` of a POSIX shell script. Its exit code is in the result. */
int sandbox_run_take(struct sandbox *sandbox, cubby_buffer *script, cubby_value **result,
                     cubby_error *error);

#endif
