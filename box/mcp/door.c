/* MCP's streamable HTTP transport. Every answer is one JSON body, and a session id only sets a
 * client's request ids apart, so a restart of the service ends no session. */
#include "box/mcp/door.h"

#include "box/mcp/server.h"
#include "box/service/forward.h"
#include "box/tools/tools.h"
#include "box/workbench/variables.h"

#include <cubby/encoding.h>

typedef struct mcp_state {
    const door_context *context;
    mcp_server server;
} mcp_state;

typedef struct target {
    const door_context *context;
    const char *name;
} target;

static int list_tools(void *user, cubby_wait wait, cubby_value **tools, cubby_error *error) {
    (void)user, (void)wait, (void)error;
    *tools = tools_describe();
    return 0;
}

static int call_tool(void *user, const char *name, const cubby_value *arguments, cubby_wait wait,
                     cubby_value **result, cubby_error *error) {
    const target *wanted = user;
    CUBBY_AUTO_VALUE cubby_value *spec =
        CUBBY_OBJECT_OF({"network", cubby_value_ref(wanted->context->settings->network)});
    AUTO_BOX box *box = NULL;
    CUBBY_TRY(box_open(wanted->context->engine, &(box_key){MCP_DOOR, "", wanted->name},
                       BOX_FIND_OR_CREATE, spec, &box, error));
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(box);
    if (!cubby_value_equals(cubby_get_path(description, "spec.network"),
                            cubby_get(spec, "network"))) {
        CUBBY_TRY(box_update(box, spec, error));
    }
    const cubby_value *variables = wanted->context->settings->variables;
    CUBBY_TRY(variables ? variables_open(box, variables, error) : 0);
    return tools_call(box, name, arguments, wait, result, error);
}

/* Some clients add a slash to a URL, which must not lead to another box. */
static cubby_value *box_name_of(const door_request *request) {
    const char *part = door_part(request, "box");
    cubby_text name = cubby_text_of(part ? part : "");
    name.size -= cubby_text_ends_with(name, "/");
    return name.size > 0 ? cubby_string_text(name) : cubby_string(MCP_DEFAULT_BOX);
}

/* Every message follows its box, so that a cancellation meets its call. */
static int place(void *user, door_request *request, cubby_error *error) {
    (void)user;
    CUBBY_AUTO_VALUE cubby_value *name = box_name_of(request);
    cluster_target wanted = {{MCP_DOOR, "", cubby_as_text(name).data}, .may_create = true};
    return door_forward(request, &wanted, error);
}

static int on_post(void *user, door_request *request, cubby_error *error) {
    mcp_state *state = user;
    CUBBY_AUTO_BUFFER cubby_buffer body = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(door_read_all(request, &body, error));
    char new_session[33];
    const char *session = door_header(request, "mcp-session-id");
    if (session == NULL) {
        cubby_random_hex(new_session, sizeof new_session);
        session = new_session;
        door_set_header(request, "Mcp-Session-Id", session);
    }
    CUBBY_AUTO_VALUE cubby_value *name = box_name_of(request);
    target wanted = {state->context, cubby_as_text(name).data};
    mcp_peer peer = {session, door_wait(request), &wanted, list_tools, call_tool};
    mcp_call *call = NULL;
    CUBBY_AUTO_VALUE cubby_value *reply =
        mcp_accept(&state->server, &peer, cubby_buffer_text(&body), &call);
    if (call != NULL) {
        reply = mcp_finish(call);
    }
    if (reply == NULL) {
        return door_reply(request, 202, NULL, cubby_text_of(""), error);
    }
    bool unreadable = cubby_value_is(cubby_get(reply, "id"), CUBBY_NULL);
    return door_reply_json(request, unreadable ? 400 : 200, reply, error);
}

/* The server has nothing to push, and no session to end. */
static int on_other(void *user, door_request *request, cubby_error *error) {
    (void)user;
    door_set_header(request, "Allow", "POST");
    return door_refuse(request, 405, error, "this MCP server takes only POST");
}

static int mcp_open(const door_context *context, void **state, cubby_error *error) {
    mcp_state *made = malloc(sizeof *made);
    if (made == NULL) {
        return cubby_fail_memory(error);
    }
    *made = (mcp_state){context, MCP_SERVER_INIT};
    *state = made;
    return 0;
}

static cubby_value *refusal(int status, const cubby_error *error) {
    (void)status;
    return mcp_refusal(error->message);
}

const door mcp_door = {
    .name = MCP_DOOR,
    .routes =
        (const door_route[]){
            {"POST", "/mcp", on_post},
            {"POST", "/mcp/{box...}", on_post},
            {NULL, "/mcp", on_other},
            {NULL, "/mcp/{box...}", on_other},
            {0},
        },
    .open = mcp_open,
    .close = free,
    .place = place,
    .refusal = refusal,
};
