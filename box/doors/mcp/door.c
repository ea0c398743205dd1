/* MCP's streamable HTTP transport. A session id only sets a client's request ids apart, so a
 * restart of the service ends no session. */
#include "box/doors/mcp/door.h"

#include "box/doors/mcp/naming.h"
#include "box/doors/mcp/server.h"
#include "box/service/forward.h"
#include "box/toolset/toolset.h"
#include "box/toolset/workbench/variables.h"

#include <cubby/encoding.h>
#include <string.h>

#define EVENT_STREAM "text/event-stream"

typedef struct mcp_state {
    const door_context *context;
    mcp_server server;
} mcp_state;

typedef struct target {
    const door_context *context;
    const char *name; /* NULL if the request names no box, and then `unnamed` says why. */
    cubby_error unnamed;
} target;

typedef struct answer {
    door_request *request;
    enum {
        ANSWER_WHOLE,
        ANSWER_EVENTS,
        ANSWER_PADDED
    } form;
} answer;

static int list_tools(void *user, cubby_wait wait, cubby_value **tools, cubby_error *error) {
    (void)user, (void)wait, (void)error;
    *tools = toolset_describe();
    return 0;
}

static int call_tool(void *user, const char *name, const cubby_value *arguments, cubby_wait wait,
                     cubby_value **result, cubby_error *error) {
    const target *wanted = user;
    if (wanted->name == NULL) {
        return cubby_fail(error, wanted->unnamed.code, "%s", wanted->unnamed.message);
    }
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
    return toolset_call(box, name, arguments, wait, result, error);
}

/* Every message follows its box, so that a cancellation meets its call. */
static int place(void *user, door_request *request, cubby_error *error) {
    (void)user;
    CUBBY_AUTO_VALUE cubby_value *name = NULL;
    if (mcp_box_name(request, &name, NULL) < 0) {
        return 0;
    }
    cluster_target wanted = {{MCP_DOOR, "", cubby_as_text(name).data}, .may_create = true};
    return door_forward(request, &wanted, error);
}

/* `Host` proves nothing, since DNS rebinding makes it a stranger's page's own. So the only web
 * pages let in are those of the browser's machine. Other schemes are installed applications. */
static bool is_trusted_origin(const char *origin) {
    static const char *const own_hosts[] = {"://localhost", "://127.0.0.1", "://[::1]"};
    const char *rest = strstr(origin, "://");
    for (size_t i = 0; rest != NULL && i < CUBBY_COUNT(own_hosts); i++) {
        size_t size = strlen(own_hosts[i]);
        if (strncasecmp(rest, own_hosts[i], size) == 0 && strchr(":", rest[size]) != NULL) {
            return true;
        }
    }
    return rest != NULL && strncasecmp(origin, "http", strlen("http")) != 0;
}

static int check_origin(door_request *request, cubby_error *error) {
    const char *origin = door_header(request, "origin");
    return origin == NULL || is_trusted_origin(origin)
               ? 0
               : door_refuse(request, 403, error,
                             "the Origin \"%.100s\" is refused: only a page on localhost may call "
                             "this server from a browser",
                             origin);
}

/* Writes one piece of a slow call's answer. */
static int answer_write(const answer *self, const cubby_value *message, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(4 * CUBBY_MAX_MESSAGE_BYTES);
    bool event = self->form == ANSWER_EVENTS;
    cubby_buffer_append_string(&text, event ? "event: message\ndata: " : "");
    CUBBY_TRY(message == NULL ? 0 : cubby_json_write(&text, message, error));
    cubby_buffer_append_string(&text, event ? "\n\n" : "\n");
    CUBBY_TRY(cubby_buffer_check(&text, "the answer", error));
    return door_write(self->request, cubby_buffer_text(&text), error);
}

/* Only a client that asks for progress gets events, because the Python SDK takes at most 1 MiB in
 * one. The others get white space before their JSON, which keeps proxies from giving up. */
static void on_heartbeat(void *user, const cubby_value *progress) {
    answer *self = user;
    if (self->form == ANSWER_WHOLE) {
        const char *accepted = door_header(self->request, "accept") ?: "";
        bool events = progress != NULL && strcasestr(accepted, EVENT_STREAM) != NULL;
        self->form = events ? ANSWER_EVENTS : ANSWER_PADDED;
        door_set_header(self->request, "Cache-Control", "no-cache");
        door_set_header(self->request, "X-Accel-Buffering", "no");
        door_reply_stream(self->request, 200, events ? EVENT_STREAM : "application/json", -1, NULL);
    }
    /* A client that has left ends the call through its wait. */
    answer_write(self, self->form == ANSWER_EVENTS ? progress : NULL, NULL);
}

static int answer_end(const answer *self, const cubby_value *reply, cubby_error *error) {
    if (self->form != ANSWER_WHOLE) {
        return reply == NULL ? 0 : answer_write(self, reply, error);
    }
    return reply == NULL
               ? door_reply(self->request, 202, NULL, cubby_text_of(""), error)
               : door_reply_json(self->request, mcp_is_refusal(reply) ? 400 : 200, reply, error);
}

static int on_post(void *user, door_request *request, cubby_error *error) {
    mcp_state *state = user;
    CUBBY_TRY(check_origin(request, error));
    CUBBY_AUTO_BUFFER cubby_buffer body = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(door_read_all(request, &body, error));
    char new_session[33];
    const char *session = door_header(request, "mcp-session-id");
    if (session == NULL) {
        cubby_random_hex(new_session, sizeof new_session);
        session = new_session;
        door_set_header(request, "Mcp-Session-Id", session);
    }
    /* A client connects and lists tools outside any chat, so only a call needs the name. */
    CUBBY_AUTO_VALUE cubby_value *name = NULL;
    target wanted = {state->context};
    if (mcp_box_name(request, &name, &wanted.unnamed) == 0) {
        wanted.name = cubby_as_text(name).data;
    }
    mcp_peer peer = {session,    door_wait(request), &wanted,
                     list_tools, call_tool,          door_header(request, "mcp-protocol-version")};
    mcp_call *call = NULL;
    answer given = {request, ANSWER_WHOLE};
    CUBBY_AUTO_VALUE cubby_value *reply =
        mcp_accept(&state->server, &peer, cubby_buffer_text(&body), &call);
    if (call != NULL) {
        CUBBY_AUTO_VALUE cubby_value *id = cubby_value_ref(mcp_call_id(call));
        reply = mcp_finish(call, on_heartbeat, &given);
        /* A body that has begun must still become JSON. The client ignores it. */
        if (reply == NULL && given.form == ANSWER_PADDED) {
            reply = json_rpc_failure(id, JSON_RPC_INTERNAL_ERROR, "the call was cancelled");
        }
    }
    return answer_end(&given, reply, error);
}

/* The server has nothing to push, and no session to end. */
static int on_other(void *user, door_request *request, cubby_error *error) {
    (void)user;
    CUBBY_TRY(check_origin(request, error));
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
    return json_rpc_failure(NULL, JSON_RPC_INVALID_REQUEST, error->message);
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
