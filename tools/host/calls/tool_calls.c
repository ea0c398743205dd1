/* The calls that use a tool: one of the box's, or `event_reply`, which speaks in the chat. */
#include "tools/host/internal.h"

#include <string.h>

#define REPLY_TOOL "event_reply"

int serve_tool_detail(host_call *call, cubby_value **reply, cubby_error *error) {
    const char *name = cubby_get_string(call->data, "tool_name", "");
    const cubby_value *tool = NULL;
    CUBBY_TRY(grants_check(call->turn, "tool", name, "detail", &tool, error));
    if (!cubby_value_is(cubby_get(tool, "parameters"), CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "Tool %s not found", name);
    }
    const char *description = cubby_get_string(tool, "description", "");
    *reply = CUBBY_OBJECT_OF(
        {"tool",
         CUBBY_OBJECT_OF({"name", cubby_string(name)}, {"description", cubby_string(description)},
                         {"human_desc", cubby_string(description)},
                         {"parameters", cubby_value_ref(cubby_get(tool, "parameters"))})});
    return 0;
}

static cubby_value *sent_reply(void) {
    return CUBBY_OBJECT_OF({"result", cubby_null()});
}

static int call_reply_tool(host_call *call, const cubby_value *parameters, cubby_value **reply,
                           cubby_error *error) {
    const cubby_value *text = cubby_get(parameters, "text");
    for (size_t i = 0; i < cubby_count(parameters); i++) {
        cubby_text key = cubby_key_at(parameters, i);
        if (!cubby_text_equals(key, "text")) {
            return cubby_fail(error, CUBBY_INVALID, "Unexpected parameters: %.*s", (int)key.size,
                              key.data);
        }
    }
    if (!cubby_value_is(text, CUBBY_STRING) || cubby_as_text(text).size == 0) {
        return cubby_fail(error, CUBBY_INVALID, "text %s",
                          text ? "must be a non-empty string" : "is required");
    }
    turn_say(call->turn, text);
    *reply = sent_reply();
    return 0;
}

static cubby_value *action_of(const host_call *call, const char *state) {
    return CUBBY_OBJECT_OF({"tool", cubby_value_ref(cubby_get(call->data, "tool_name"))},
                           {"arguments", cubby_value_ref(cubby_get(call->data, "parameters"))},
                           {"confirmation", cubby_string(state)});
}

/* Gives 1 if the call may run, and 0 if the user has refused it. */
static int confirm(host_call *call, client *boxes, const char *box_id, cubby_error *error) {
    if (!call->host->options.confirm || cubby_get_bool(call->data, "housekeeping", false)) {
        return 1;
    }
    CUBBY_AUTO_VALUE cubby_value *action = action_of(call, "awaiting");
    CUBBY_AUTO_VALUE cubby_value *held = client_act(boxes, box_id, action, NULL, call->wait);
    CUBBY_TRY(observation_check(held, error));
    CUBBY_AUTO_VALUE cubby_value *shown =
        CUBBY_OBJECT_OF({"tool", cubby_value_ref(cubby_get(action, "tool"))},
                        {"arguments", cubby_value_ref(cubby_get(action, "arguments"))},
                        {"risk", cubby_value_ref(cubby_get(held, "risk"))});
    if (!cubby_get_bool(held, "changes", true) || question_ask(call->turn, shown, call->wait)) {
        return 1;
    }
    return cubby_wait_check(call->wait, "the user's answer", error);
}

static int call_box_tool(host_call *call, cubby_value **reply, cubby_error *error) {
    job_order order = {.turn = call->turn, .job = cubby_get(call->data, "job")};
    CUBBY_TRY(turn_bound_box(call->turn, &order.boxes, &order.box_id, error));
    CUBBY_AUTO_VALUE cubby_value *action = NULL, *result = NULL;
    if (!order.job || cubby_get(order.job, "limit_sec")) {
        int allowed = confirm(call, order.boxes, order.box_id, error);
        CUBBY_TRY(allowed);
        order.action = action = action_of(call, allowed ? "confirmed" : "rejected");
    }
    if (order.job) {
        CUBBY_TRY(jobs_serve(&call->host->jobs, &order, call->wait, &result, error));
    } else {
        CUBBY_AUTO_VALUE cubby_value *observation =
            client_act(order.boxes, order.box_id, action, NULL, call->wait);
        CUBBY_TRY(observation_check(observation, error));
        result = cubby_value_ref(cubby_get(observation, "result"));
    }
    *reply = CUBBY_OBJECT_OF({"result", CUBBY_MOVE(result)});
    return 0;
}

int serve_call_tool(host_call *call, cubby_value **reply, cubby_error *error) {
    const char *name = cubby_get_string(call->data, "tool_name", "");
    const cubby_value *parameters = cubby_get(call->data, "parameters");
    if (!parameters) {
        return cubby_fail(error, CUBBY_INVALID, "parameters is required for Runner tool calls");
    }
    CUBBY_TRY(grants_check(call->turn, "tool", name, "call", NULL, error));
    int code = cubby_get(call->turn->offered, name)
                   ? extensions_call(call, name, parameters, reply, error)
               : strcmp(name, REPLY_TOOL) == 0     ? call_reply_tool(call, parameters, reply, error)
               : strcmp(name, CHAT_FILE_TOOL) == 0 ? chat_file_call(call, parameters, reply, error)
                                                   : call_box_tool(call, reply, error);
    return code < 0 ? cubby_error_prefix(error, "Failed to execute tool %s", name) : 0;
}

static int say_chain(host_turn *turn, const cubby_value *chain, cubby_error *error) {
    if (cubby_count(chain) == 0) {
        return cubby_fail(error, CUBBY_INVALID, "Message must not be empty");
    }
    CUBBY_AUTO_BUFFER cubby_buffer joined = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < cubby_count(chain); i++) {
        if (!cubby_text_equals(cubby_get_text(cubby_at(chain, i), "type"), "Plain")) {
            return cubby_fail(error, CUBBY_INVALID,
                              "This host sends only Plain components; send files by file_ids");
        }
        cubby_buffer_append_text(&joined, cubby_get_text(cubby_at(chain, i), "text"));
    }
    CUBBY_AUTO_VALUE cubby_value *text = cubby_string_take(&joined);
    turn_say(turn, text);
    return 0;
}

static int send_files(host_turn *turn, const cubby_value *file_ids, cubby_error *error) {
    CUBBY_LOCK(&turn->files_lock);
    CUBBY_TRY(turn_check_file_ids(turn, file_ids, error));
    if (cubby_count(file_ids) == 0) {
        return cubby_fail(error, CUBBY_INVALID, "Message must not be empty");
    }
    return turn_send_files(turn, file_ids, error);
}

int serve_platform_api(host_call *call, cubby_value **reply, cubby_error *error) {
    const char *action = cubby_get_string(call->data, "action", "");
    const char *tool = cubby_get_string(call->data, "context_tool", NULL);
    if (!tool) {
        return cubby_fail(error, CUBBY_DENIED, "Platform API bot is not authorized for this run");
    }
    if (strcmp(tool, REPLY_TOOL) != 0) {
        return cubby_fail(error, CUBBY_INVALID, "Unknown context platform API");
    }
    if (strcmp(action, "send_message") != 0 ||
        grants_check(call->turn, "tool", REPLY_TOOL, "call", NULL, NULL) < 0) {
        return cubby_fail(error, CUBBY_DENIED,
                          "Platform API %s or its target is not authorized for this run", action);
    }
    const cubby_value *file_ids = cubby_get(call->data, "file_ids");
    CUBBY_TRY(cubby_value_is(file_ids, CUBBY_NULL)
                  ? say_chain(call->turn, cubby_get_path(call->data, "params.message"), error)
                  : send_files(call->turn, file_ids, error));
    *reply = sent_reply();
    return 0;
}
