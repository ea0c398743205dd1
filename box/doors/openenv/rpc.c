/* A tool call is a step. MCP has no reset, so the first call in a session starts an episode. */
#include "box/doors/openenv/rpc.h"

#include "box/doors/openenv/requests.h"
#include "box/episode/tool.h"
#include "box/toolset/common/arguments.h"

#include <string.h>

static const tool task_tool = {
    .name = "read_task",
    .description = "Read the task's statement. This uses up no step.",
    .parameters = (const field[]){{0}},
};

static cubby_value *tool_listing(const tool *tool) {
    return CUBBY_OBJECT_OF({"name", cubby_string(tool->name)},
                           {"description", cubby_string(tool->description)},
                           {"inputSchema", arguments_schema(tool->parameters)});
}

static int named_slot(const openenv_caller *caller, const cubby_value *params, slot **found,
                      cubby_error *error) {
    const char *id = cubby_get_string(params, "session_id", NULL);
    return id ? slot_find(caller->table, caller->environment, id, found, error)
              : cubby_fail(error, CUBBY_INVALID, "session_id must be a string");
}

static bool names_slot(const openenv_caller *caller, const cubby_value *params) {
    return !caller->slot && cubby_value_type(cubby_get(params, "session_id")) != CUBBY_NULL;
}

static int on_list(const openenv_caller *caller, const cubby_value *params, cubby_value **result,
                   cubby_error *error) {
    AUTO_SLOT slot *named = NULL;
    CUBBY_TRY(names_slot(caller, params) ? named_slot(caller, params, &named, error) : 0);
    *result = CUBBY_OBJECT_OF(
        {"tools", CUBBY_ARRAY_OF(tool_listing(&task_tool), tool_listing(&step_tool))});
    return 0;
}

/* OpenEnv's client reads `data`, and other MCP clients the rest. */
static cubby_value *tool_result(const cubby_value *data) {
    bool is_text = cubby_value_is(data, CUBBY_STRING);
    cubby_value *text = is_text ? cubby_value_ref(data) : cubby_json_string(data);
    return CUBBY_OBJECT_OF({"content", CUBBY_ARRAY_OF(CUBBY_OBJECT_OF(
                                           {"type", cubby_string("text")}, {"text", text}))},
                           {"data", cubby_value_ref(data)}, {"isError", cubby_bool(false)});
}

static int on_call(const openenv_caller *caller, const cubby_value *params, cubby_value **result,
                   cubby_error *error) {
    const char *name = cubby_get_string(params, "name", "");
    const cubby_value *arguments = cubby_get(params, "arguments");
    bool steps = strcmp(name, step_tool.name) == 0;
    if (!steps && strcmp(name, task_tool.name) != 0) {
        return cubby_fail(error, CUBBY_INVALID, "there is no tool named \"%.100s\"", name);
    }
    CUBBY_TRY(steps ? action_check(arguments, error) : 0);
    AUTO_SLOT slot *held = NULL;
    if (!caller->slot) {
        CUBBY_TRY(names_slot(caller, params)
                      ? named_slot(caller, params, &held, error)
                      : slot_open(caller->table, caller->environment, &held, error));
    }
    slot *slot = held ? held : caller->slot;
    CUBBY_AUTO_VALUE cubby_value *statement = NULL;
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(request_begin(slot, NULL, caller->wait, &statement, error));
    CUBBY_TRY(steps ? request_step(slot, arguments, 0, caller->wait, &reply, error) : 0);
    *result = tool_result(steps ? reply : statement);
    return 0;
}

static int on_create(const openenv_caller *caller, const cubby_value *params, cubby_value **result,
                     cubby_error *error) {
    (void)params;
    AUTO_SLOT slot *made = NULL;
    if (!caller->slot) {
        CUBBY_TRY(slot_open(caller->table, caller->environment, &made, error));
        CUBBY_TRY(slot_keep(made, error));
    }
    *result = CUBBY_OBJECT_OF({"session_id", cubby_string((made ? made : caller->slot)->id)});
    return 0;
}

static int on_close(const openenv_caller *caller, const cubby_value *params, cubby_value **result,
                    cubby_error *error) {
    if (caller->slot && cubby_text_equals(cubby_get_text(params, "session_id"), caller->slot->id)) {
        return cubby_fail(error, CUBBY_INVALID, "close this websocket to end its own session");
    }
    AUTO_SLOT slot *named = NULL;
    CUBBY_TRY(named_slot(caller, params, &named, error));
    bool closed = slot_drop(named);
    *result =
        CUBBY_OBJECT_OF({"session_id", cubby_string(named->id)}, {"closed", cubby_bool(closed)},
                        {"closing", closed ? NULL : cubby_bool(true)});
    return 0;
}

static const struct {
    const char *name;
    int (*serve)(const openenv_caller *caller, const cubby_value *params, cubby_value **result,
                 cubby_error *error);
} methods[] = {
    {"tools/list", on_list},
    {"tools/call", on_call},
    {"openenv/session/create", on_create},
    {"openenv/session/close", on_close},
};

cubby_value *openenv_rpc(const openenv_caller *caller, const cubby_value *request) {
    const char *method = cubby_get_string(request, "method", NULL);
    const cubby_value *id = cubby_get(request, "id"), *params = cubby_get(request, "params");
    if (!method || !cubby_text_equals(cubby_get_text(request, "jsonrpc"), "2.0")) {
        return json_rpc_failure(id, JSON_RPC_INVALID_REQUEST,
                                "a request needs jsonrpc: \"2.0\" and a method");
    }
    if (params && !cubby_value_is(params, CUBBY_OBJECT)) {
        return json_rpc_failure(id, JSON_RPC_INVALID_PARAMS, "params must be an object");
    }
    for (size_t i = 0; i < CUBBY_COUNT(methods); i++) {
        if (strcmp(method, methods[i].name) == 0) {
            cubby_error error;
            cubby_value *result = NULL;
            int code = methods[i].serve(caller, params, &result, &error);
            bool callers_fault = code == CUBBY_INVALID || code == CUBBY_NOT_FOUND;
            return code == 0
                       ? json_rpc_result_take(id, result)
                       : json_rpc_failure(
                             id, callers_fault ? JSON_RPC_INVALID_PARAMS : JSON_RPC_SERVER_ERROR,
                             error.message);
        }
    }
    return json_rpc_failure(id, JSON_RPC_NO_SUCH_METHOD, "there is no such method");
}

cubby_value *openenv_rpc_text(const openenv_caller *caller, cubby_text request) {
    cubby_error error;
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    return cubby_json_parse(request, &parsed, &error) < 0
               ? json_rpc_failure(NULL, JSON_RPC_PARSE_ERROR, error.message)
               : openenv_rpc(caller, parsed);
}
