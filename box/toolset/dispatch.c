/* From an action to its observation. */
#include "box/toolset/dispatch.h"

#include "box/toolset/toolset.h"
#include "box/toolset/workbench/session.h"

#include <string.h>

#define DEFAULT_TIMEOUT_SEC 120
#define MAX_TIMEOUT_SEC 86400

#define REFUSAL                                                                                \
    "The user refused this action, so it did not run. Do not try it in another way: ask what " \
    "they want instead."

void status_tell(const status_listener *listener, const char *id, bool is_error, const char *text) {
    if (listener && listener->tell) {
        CUBBY_AUTO_VALUE cubby_value *status = CUBBY_OBJECT_OF(
            {"id", cubby_string(id)}, {"level", cubby_string(is_error ? "error" : "info")},
            {"text", cubby_string(text)});
        listener->tell(listener->user, status);
    }
}

static cubby_value *observation_take(const cubby_value *action, const char *type, const tool *tool,
                                     cubby_value *result) {
    int64_t risk = tool ? tool_risk_of(tool) : TOOL_RISK_UNKNOWN;
    return CUBBY_OBJECT_OF(
        {"type", cubby_string(type)}, {"cause", cubby_value_ref(cubby_get(action, "id"))},
        {"tool", cubby_value_ref(cubby_get(action, "tool"))}, {"risk", cubby_int(risk)},
        {"changes", tool ? cubby_bool(tool->changes) : NULL}, {"result", result});
}

static cubby_value *failure_of(const cubby_error *error) {
    return CUBBY_OBJECT_OF({"ok", cubby_bool(false)},
                           {"code", cubby_string(cubby_code_name(error->code))},
                           {"error", cubby_string(error->message)});
}

cubby_value *observation_of_error(const cubby_value *action, const cubby_error *error) {
    return observation_take(action, "error", NULL, failure_of(error));
}

int observation_check(const cubby_value *observation, cubby_error *error) {
    const cubby_value *result = cubby_get(observation, "result");
    if (!cubby_text_equals(cubby_get_text(observation, "type"), "error")) {
        return 0;
    }
    return cubby_fail(error, cubby_code_from_name(cubby_get_string(result, "code", "")), "%s",
                      cubby_get_string(result, "error", ""));
}

/* A misspelt `confirmation` must not pass for the default. */
static int check_action(const cubby_value *action, cubby_error *error) {
    static const field fields[] = {
        {"id", FIELD_ANY},
        {"tool", FIELD_STRING | FIELD_REQUIRED},
        {"arguments", FIELD_ANY},
        {"confirmation", FIELD_ANY},
        {"timeout_sec", FIELD_INT, .minimum = 1, .maximum = MAX_TIMEOUT_SEC},
        {0},
    };
    return fields_check(action, fields, 0, error) < 0 ? cubby_error_prefix(error, "the action") : 0;
}

static int warm(box *box, const status_listener *listener, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(box);
    if (!cubby_text_equals(cubby_get_text(description, "state"), "stopped")) {
        return 0;
    }
    status_tell(listener, "box_starting", false, "Starting the box.");
    int result = box_start(box, wait, error);
    status_tell(listener, result < 0 ? "box_failed" : "box_ready", result < 0,
                result < 0 ? error->message : "The box is ready.");
    return result;
}

static void tell_of_session(const status_listener *listener, const char *id, bool is_error,
                            const char *verb, const session_kind *kind) {
    CUBBY_AUTO_VALUE cubby_value *text = cubby_string_printf("The %s %s.", kind->name, verb);
    status_tell(listener, id, is_error, cubby_as_text(text).data);
}

static int run(box *box, const tool *tool, const cubby_value *action, const cubby_value *arguments,
               const status_listener *listener, cubby_wait wait, cubby_value **result,
               cubby_error *error) {
    CUBBY_TRY(cubby_wait_check(wait, tool->name, error));
    CUBBY_TRY(warm(box, listener, wait, error));
    /* The box may have had to wait its turn, which is not the action's time. */
    if (cubby_get(action, "timeout_sec") || !cubby_get(arguments, "timeout_sec")) {
        wait = cubby_wait_within(wait,
                                 1000 * cubby_get_int(action, "timeout_sec", DEFAULT_TIMEOUT_SEC));
    }
    if (tool->session && !session_is_running(box, tool->session)) {
        tell_of_session(listener, "session_starting", false, "is starting", tool->session);
    }
    CUBBY_TRY(tool->run(box, arguments, wait, result, error));
    if (tool->session && !session_is_running(box, tool->session)) {
        tell_of_session(listener, "session_ended", true, "has ended", tool->session);
    }
    return 0;
}

cubby_value *dispatch_action(box *box, const cubby_value *action, const status_listener *listener,
                             cubby_wait wait) {
    cubby_error error;
    const tool *tool = NULL;
    CUBBY_AUTO_VALUE cubby_value *arguments = NULL;
    if (check_action(action, &error) < 0 ||
        toolset_find(cubby_get_string(action, "tool", ""), cubby_get(action, "arguments"), &tool,
                     &arguments, &error) < 0) {
        return observation_of_error(action, &error);
    }
    const cubby_value *given = cubby_get(action, "confirmation");
    const char *state = given ? cubby_as_string(given, "") : "confirmed";
    if (strcmp(state, "awaiting") == 0) {
        return observation_take(action, state, tool, cubby_object());
    }
    if (strcmp(state, "rejected") == 0) {
        return observation_take(action, state, tool,
                                CUBBY_OBJECT_OF({"ok", cubby_bool(false)},
                                                {"status", cubby_string(state)},
                                                {"error", cubby_string(REFUSAL)}));
    }
    cubby_value *result = NULL;
    int code = strcmp(state, "confirmed") == 0
                   ? run(box, tool, action, arguments, listener, wait, &result, &error)
                   : cubby_fail(&error, CUBBY_INVALID,
                                "confirmation must be awaiting, confirmed or rejected");
    return code < 0 ? observation_take(action, "error", tool, failure_of(&error))
                    : observation_take(action, "result", tool, result);
}
