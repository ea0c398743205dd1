/* While its box service is away, LangBot says that the sandbox tools do not exist. */
#include "plugin/tools/sandbox.h"

#include <cubby/encoding.h>
#include <string.h>

static bool never_began(const cubby_error *error, const char *tool) {
    CUBBY_AUTO_VALUE cubby_value *unknown = cubby_string_printf("Tool not found: %s", tool);
    return cubby_text_ends_with(cubby_text_of(error->message), cubby_as_string(unknown, "")) ||
           strstr(error->message, ": Box runtime is not available");
}

static int call_once(struct link *link, const char *tool, const cubby_value *parameters,
                     cubby_value **result, cubby_error *error) {
    CUBBY_AUTO_REQUEST cubby_request request = sandbox_own_request(tool, parameters);
    return link_call(link, &request, result, error);
}

static int explain(struct box *box, const char *tool, cubby_error *error) {
    if (error->code == CUBBY_REMOTE && never_began(error, tool)) {
        return cubby_fail(error, CUBBY_UNAVAILABLE,
                          "the call was not run, because the host cannot reach its box service. "
                          "Tell the user to try again later");
    }
    if (error->code == CUBBY_REMOTE && box_service_is_there(box, NULL) == 0) {
        error->code = CUBBY_UNAVAILABLE;
        return cubby_error_prefix(error, "the box service stopped during this call, which may have "
                                         "run in part. Check what it did before you repeat it; the "
                                         "next call waits for the service. The host said");
    }
    return error->code;
}

int sandbox_recover(struct sandbox *sandbox, const char *tool, const cubby_value *parameters,
                    cubby_value **result, cubby_error *error) {
    struct link *link = sandbox->box->link;
    if (error->code != CUBBY_REMOTE || !box_is_in_langbot(sandbox->box)) {
        return error->code;
    }
    if (never_began(error, tool)) {
        int available = box_await_service(sandbox->box, error);
        CUBBY_TRY(available);
        if (available && call_once(link, tool, parameters, result, error) == 0) {
            return 0;
        }
    }
    return explain(sandbox->box, tool, error);
}

cubby_request sandbox_own_request(const char *tool, const cubby_value *parameters) {
    cubby_request request = cubby_request_tool(tool, parameters);
    cubby_object_set_take(request.data, "housekeeping", cubby_bool(true));
    return request;
}

cubby_value *sandbox_script_take(cubby_value *script) {
    return CUBBY_OBJECT_OF({"command", script},
                           {"env", CUBBY_OBJECT_OF({"CUBBY_UNSEEN", cubby_string("1")})});
}

void sandbox_append_python(cubby_buffer *script, const char *source, const cubby_value *input) {
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(input);
    cubby_buffer_append_string(script, "printf %s ");
    cubby_buffer_append_quoted(script, cubby_as_text(json));
    cubby_buffer_append_string(script, " | python3 -IS -c ");
    cubby_buffer_append_quoted(script, cubby_text_of(source));
}

int sandbox_call(struct sandbox *sandbox, const char *tool, const cubby_value *parameters,
                 cubby_value **result, cubby_error *error) {
    if (call_once(sandbox->box->link, tool, parameters, result, error) == 0) {
        return 0;
    }
    return sandbox_recover(sandbox, tool, parameters, result, error);
}

int sandbox_run_take(struct sandbox *sandbox, cubby_buffer *script, cubby_value **result,
                     cubby_error *error) {
    CUBBY_TRY(cubby_buffer_check(script, "the command", error));
    CUBBY_AUTO_VALUE cubby_value *parameters = sandbox_script_take(cubby_string_take(script));
    return sandbox_call(sandbox, "exec", parameters, result, error);
}
