/* MCP's JSON-RPC methods, in the revisions that begin with `initialize`. A newer client learns
 * from the refusal of `server/discover` to use these. */
#include "box/doors/mcp/server.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_CALLS 128

/* Well under any client's timeout, and over the time that most calls take. */
#define HEARTBEAT_MS 3000

/* Newest first. */
static const char *const revisions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

typedef int method_handler(const mcp_peer *peer, const cubby_value *params, cubby_value **result,
                           cubby_error *error);

struct mcp_call {
    LIST_ENTRY(mcp_call) link;
    mcp_server *server;
    mcp_peer peer; /* With a cancel of the call's own. */
    method_handler *handler;
    cubby_value *message;
    bool withdrawn; /* Under the server's mutex. */

    /* The handler's outcome, which may be read once `ended` is set. */
    cubby_cancel *ended;
    int status;
    cubby_value *result;
    cubby_error error;
};

bool mcp_is_refusal(const cubby_value *reply) {
    int64_t code = cubby_as_int(cubby_get_path(reply, "error.code"), 0);
    return code == JSON_RPC_PARSE_ERROR || code == JSON_RPC_INVALID_REQUEST;
}

static const char *revision_find(cubby_text name) {
    for (size_t i = 0; i < CUBBY_COUNT(revisions); i++) {
        if (cubby_text_equals(name, revisions[i])) {
            return revisions[i];
        }
    }
    return NULL;
}

static int on_initialize(const mcp_peer *peer, const cubby_value *params, cubby_value **result,
                         cubby_error *error) {
    (void)peer, (void)error;
    const char *revision = revision_find(cubby_get_text(params, "protocolVersion")) ?: revisions[0];
    *result = CUBBY_OBJECT_OF(
        {"protocolVersion", cubby_string(revision)},
        {"capabilities", CUBBY_OBJECT_OF({"tools", cubby_object()})},
        {"serverInfo", CUBBY_OBJECT_OF({"name", cubby_string("cubby")},
                                       {"version", cubby_string(CUBBY_VERSION)})},
        {"instructions", cubby_string("These tools work in one isolated Linux box. Files in "
                                      "/workspace are kept, even when the box is restarted.")});
    return 0;
}

static int on_ping(const mcp_peer *peer, const cubby_value *params, cubby_value **result,
                   cubby_error *error) {
    (void)peer, (void)params, (void)error;
    *result = cubby_object();
    return 0;
}

static int on_tools_list(const mcp_peer *peer, const cubby_value *params, cubby_value **result,
                         cubby_error *error) {
    (void)params;
    CUBBY_AUTO_VALUE cubby_value *tools = NULL;
    CUBBY_TRY(peer->tools(peer->user, peer->wait, &tools, error));
    cubby_value *listed = cubby_array();
    for (size_t i = 0; i < cubby_count(tools); i++) {
        const cubby_value *tool = cubby_at(tools, i);
        /* A client that asks its user before a change goes by this. */
        cubby_value *read_only = cubby_bool(!cubby_get_bool(tool, "changes", true));
        cubby_array_push_take(
            listed, CUBBY_OBJECT_OF(
                        {"name", cubby_value_ref(cubby_get(tool, "name"))},
                        {"description", cubby_value_ref(cubby_get(tool, "description"))},
                        {"inputSchema", cubby_value_ref(cubby_get(tool, "parameters"))},
                        {"_meta",
                         CUBBY_OBJECT_OF({"cubby/risk", cubby_value_ref(cubby_get(tool, "risk"))})},
                        {"annotations", CUBBY_OBJECT_OF({"readOnlyHint", read_only})}));
    }
    *result = CUBBY_OBJECT_OF({"tools", listed});
    return 0;
}

static cubby_value *text_part_take(cubby_value *text) {
    return CUBBY_OBJECT_OF({"type", cubby_string("text")}, {"text", text});
}

static cubby_value *tool_result(const cubby_value *outcome) {
    CUBBY_AUTO_VALUE cubby_value *plain = cubby_value_copy(outcome);
    cubby_object_remove(plain, "images");
    cubby_object_remove(plain, "zip");
    cubby_value *content = CUBBY_ARRAY_OF(text_part_take(cubby_json_string(plain)));
    if (cubby_get(outcome, "zip")) {
        cubby_value *resource = CUBBY_OBJECT_OF(
            {"uri", cubby_string("cubby:copy.zip")}, {"mimeType", cubby_string("application/zip")},
            {"blob", cubby_value_ref(cubby_get(outcome, "zip"))});
        cubby_array_push_take(
            content, CUBBY_OBJECT_OF({"type", cubby_string("resource")}, {"resource", resource}));
    }
    const cubby_value *images = cubby_get(outcome, "images");
    for (size_t i = 0; i < cubby_count(images); i++) {
        const cubby_value *image = cubby_at(images, i);
        cubby_array_push_take(
            content, CUBBY_OBJECT_OF({"type", cubby_string("image")},
                                     {"mimeType", cubby_value_ref(cubby_get(image, "mime_type"))},
                                     {"data", cubby_value_ref(cubby_get(image, "data"))}));
    }
    /* Codex, and some releases of Claude Code and opencode, show the model `structuredContent` in
     * place of all the content. */
    cubby_value *structured = cubby_count(content) == 1 ? CUBBY_MOVE(plain) : NULL;
    return CUBBY_OBJECT_OF({"content", content}, {"structuredContent", structured},
                           {"isError", cubby_bool(!cubby_get_bool(outcome, "ok", true))});
}

/* Bad arguments and a failing box are results, which the model gets to read. */
static int on_tools_call(const mcp_peer *peer, const cubby_value *params, cubby_value **result,
                         cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *outcome = NULL;
    int status = peer->call(peer->user, cubby_get_string(params, "name", ""),
                            cubby_get(params, "arguments"), peer->wait, &outcome, error);
    if (status == CUBBY_NOT_FOUND) {
        return status;
    }
    *result = status == 0
                  ? tool_result(outcome)
                  : CUBBY_OBJECT_OF(
                        {"content", CUBBY_ARRAY_OF(text_part_take(cubby_string(error->message)))},
                        {"isError", cubby_bool(true)});
    return 0;
}

static const struct {
    const char *name;
    method_handler *handler;
} methods[] = {
    {"initialize", on_initialize},
    {"ping", on_ping},
    {"tools/list", on_tools_list},
    {"tools/call", on_tools_call},
};

static void withdraw(mcp_server *server, const mcp_peer *peer, const cubby_value *id) {
    CUBBY_LOCK(&server->mutex);
    mcp_call *each;
    LIST_FOREACH(each, &server->calls, link) {
        if (strcmp(each->peer.session, peer->session) == 0 &&
            cubby_value_equals(cubby_get(each->message, "id"), id)) {
            each->withdrawn = true;
            cubby_cancel_set(each->peer.wait.cancel);
        }
    }
}

static cubby_value *enlist(mcp_server *server, const mcp_peer *peer, method_handler *handler,
                           const cubby_value *message, mcp_call **call) {
    CUBBY_LOCK(&server->mutex);
    size_t count = 0;
    mcp_call *made;
    LIST_FOREACH(made, &server->calls, link) {
        count += strcmp(made->peer.session, peer->session) == 0;
    }
    made = count < MAX_CALLS ? malloc(sizeof *made) : NULL;
    cubby_cancel *cancel = made == NULL ? NULL : cubby_cancel_new(peer->wait.cancel);
    if (cancel == NULL) {
        free(made);
        return json_rpc_failure(cubby_get(message, "id"), JSON_RPC_INTERNAL_ERROR,
                                "too many calls at once: the limit is 128");
    }
    *made = (mcp_call){
        .server = server, .peer = *peer, .handler = handler, .message = cubby_value_ref(message)};
    made->peer.wait.cancel = cancel;
    LIST_INSERT_HEAD(&server->calls, made, link);
    *call = made;
    return NULL;
}

cubby_value *mcp_accept(mcp_server *server, const mcp_peer *peer, cubby_text text,
                        mcp_call **call) {
    *call = NULL;
    CUBBY_AUTO_VALUE cubby_value *message = NULL;
    cubby_error error;
    if (cubby_json_parse(cubby_text_skip_bom(text), &message, &error) < 0) {
        return json_rpc_failure(NULL, JSON_RPC_PARSE_ERROR, error.message);
    }
    const cubby_value *id = cubby_get(message, "id");
    const char *method = cubby_get_string(message, "method", NULL);
    if (!cubby_text_equals(cubby_get_text(message, "jsonrpc"), "2.0") || method == NULL) {
        return json_rpc_failure(id, JSON_RPC_INVALID_REQUEST,
                                "expected one JSON-RPC 2.0 request, with a method");
    }
    if (peer->revision != NULL && revision_find(cubby_text_of(peer->revision)) == NULL &&
        strcmp(method, "initialize") != 0) {
        cubby_fail(&error, CUBBY_INVALID,
                   "the protocol version \"%.40s\" is not served: use `initialize` to agree on one "
                   "from %s to %s",
                   peer->revision, revisions[CUBBY_COUNT(revisions) - 1], revisions[0]);
        return json_rpc_failure(id, JSON_RPC_INVALID_REQUEST, error.message);
    }
    if (id == NULL && strcmp(method, "notifications/cancelled") == 0) {
        withdraw(server, peer, cubby_get_path(message, "params.requestId"));
    }
    for (size_t i = 0; id != NULL && i < CUBBY_COUNT(methods); i++) {
        if (strcmp(method, methods[i].name) == 0) {
            return enlist(server, peer, methods[i].handler, message, call);
        }
    }
    cubby_fail(&error, CUBBY_NOT_FOUND, "there is no method \"%.100s\"", method);
    return id == NULL ? NULL : json_rpc_failure(id, JSON_RPC_NO_SUCH_METHOD, error.message);
}

const cubby_value *mcp_call_id(const mcp_call *call) {
    return cubby_get(call->message, "id");
}

static void *call_run(void *user) {
    mcp_call *call = user;
    call->status =
        call->handler(&call->peer, cubby_get(call->message, "params"), &call->result, &call->error);
    if (call->ended != NULL) {
        cubby_cancel_set(call->ended);
    }
    return NULL;
}

static cubby_value *progress_of(const mcp_call *call, int64_t seconds) {
    const cubby_value *token = cubby_get_path(call->message, "params._meta.progressToken");
    if (cubby_value_type(token) == CUBBY_NULL) {
        return NULL;
    }
    cubby_value *params =
        CUBBY_OBJECT_OF({"progressToken", cubby_value_ref(token)}, {"progress", cubby_int(seconds)},
                        {"message", cubby_string_printf("running for %lld s", (long long)seconds)});
    return CUBBY_OBJECT_OF({"jsonrpc", cubby_string("2.0")},
                           {"method", cubby_string("notifications/progress")}, {"params", params});
}

/* The work goes to another thread, so that the transport is only ever used from this one. */
static void call_attend(mcp_call *call, mcp_heartbeat *heartbeat, void *user) {
    pthread_t thread;
    call->ended = cubby_cancel_new(NULL);
    if (call->ended == NULL || pthread_create(&thread, NULL, call_run, call) != 0) {
        call_run(call);
        return;
    }
    int64_t began_at_ms = cubby_now_ms();
    cubby_wait running = {CUBBY_NEVER, call->ended};
    while (cubby_wait_sleep(running, HEARTBEAT_MS, "a call", NULL) == 0 &&
           !cubby_cancel_is_set(call->peer.wait.cancel)) {
        CUBBY_AUTO_VALUE cubby_value *progress =
            progress_of(call, (cubby_now_ms() - began_at_ms) / 1000);
        heartbeat(user, progress);
    }
    pthread_join(thread, NULL);
}

cubby_value *mcp_finish(mcp_call *call, mcp_heartbeat *heartbeat, void *user) {
    CUBBY_AUTO_FREE mcp_call *owned = call;
    call_attend(owned, heartbeat, user);
    pthread_mutex_lock(&call->server->mutex);
    LIST_REMOVE(call, link);
    pthread_mutex_unlock(&call->server->mutex);
    cubby_cancel_free(call->peer.wait.cancel);
    cubby_cancel_free(call->ended);
    CUBBY_AUTO_VALUE cubby_value *message = call->message;
    CUBBY_AUTO_VALUE cubby_value *result = call->result;
    const cubby_value *id = cubby_get(message, "id");
    if (call->withdrawn) {
        return NULL;
    }
    return call->status == 0
               ? json_rpc_result_take(id, CUBBY_MOVE(result))
               : json_rpc_failure(id,
                                  call->status == CUBBY_NOT_FOUND ? JSON_RPC_INVALID_PARAMS
                                                                  : JSON_RPC_INTERNAL_ERROR,
                                  call->error.message);
}
