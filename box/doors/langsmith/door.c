/* The API's routes. Each is KIND[/NAME[/ACTION]] under one of two prefixes, and the kind `data`
 * is a box's dataplane_url. */
#include "box/doors/langsmith/door.h"

#include "box/doors/langsmith/egress.h"
#include "box/doors/langsmith/placement.h"
#include "box/doors/langsmith/routes.h"

#include <string.h>

enum {
    TAKES_JSON = 1,
    FINDS_BOX = 2,
    WAKES_BOX = 4,
};

/* A NULL action is a route with no name either. */
static const struct api_route {
    const char *method, *kind, *action;
    api_handler *handler;
    int needs;
} routes[] = {
    {"POST", "boxes", NULL, api_box_create, TAKES_JSON},
    {"GET", "boxes", NULL, api_box_list},
    {"GET", "boxes", "", api_box_get, FINDS_BOX},
    {"PATCH", "boxes", "", api_box_update, FINDS_BOX | TAKES_JSON},
    {"DELETE", "boxes", "", api_box_delete, FINDS_BOX},
    {"GET", "boxes", "status", api_box_status, FINDS_BOX},
    {"POST", "boxes", "start", api_box_start, FINDS_BOX},
    {"POST", "boxes", "stop", api_box_stop, FINDS_BOX},
    {"POST", "boxes", "snapshot", api_snapshot_capture, FINDS_BOX | TAKES_JSON},
    {"GET", "snapshots", NULL, api_snapshot_list},
    {"GET", "snapshots", "", api_snapshot_get},
    {"DELETE", "snapshots", "", api_snapshot_delete},
    {"GET", "snapshots-by-name", "", api_snapshot_tags},
    {"POST", "data", "upload", api_upload, WAKES_BOX},
    {"GET", "data", "download", api_download, WAKES_BOX},
    {"HEAD", "data", "download", api_download, WAKES_BOX},
    {"POST", "data", "glob", api_glob, WAKES_BOX | TAKES_JSON},
    {"POST", "data", "grep", api_grep, WAKES_BOX | TAKES_JSON},
    {"POST", "data", "execute/stream/start", api_stream_start, WAKES_BOX | TAKES_JSON},
    {"POST", "data", "execute/stream/resume", api_stream_resume, WAKES_BOX | TAKES_JSON},
    {"POST", "data", "execute/stream/stdin", api_stream_stdin, WAKES_BOX},
    {"POST", "data", "execute/stream/kill", api_stream_kill, WAKES_BOX | TAKES_JSON},
    {DOOR_WEBSOCKET, "data", "execute/ws", api_socket, WAKES_BOX},
};

/* For what no route takes. A NULL action is all of the kind. */
static const struct {
    const char *kind, *action, *advice;
} refused[] = {
    {"registries", NULL, "registries; `cubby image add` takes a root file system"},
    {"snapshots", NULL, "image builds; use `cubby image add`, or capture a sandbox"},
    {"volumes", NULL, "volumes"},
    {"usage", NULL, "usage reports; see /metrics"},
    {"boxes", "service-url", "service URLs"},
    {"boxes", "service-urls", "service URLs"},
    {"boxes", "download-url", "download URLs; read the file with the API key"},
    {"data", "tunnel", "tunnels"},
    {"data", "execute", "POST /execute; use a client that streams its commands"},
};

static bool same(const char *left, const char *right) {
    return left && right ? strcmp(left, right) == 0 : left == right;
}

static int route_find(api_call *call, const struct api_route **found, cubby_error *error) {
    const cubby_value *head = door_head(call->request);
    const char *method = cubby_get_bool(head, "upgrade", false)
                             ? DOOR_WEBSOCKET
                             : cubby_get_string(head, "method", "");
    const char *kind = door_part(call->request, "kind");
    const char *action = door_part(call->request, "action");
    action = action || !call->name ? action : "";
    bool has_path = false;
    for (size_t i = 0; i < CUBBY_COUNT(routes); i++) {
        if (same(routes[i].kind, kind) && same(routes[i].action, action)) {
            has_path = true;
            if (same(routes[i].method, method)) {
                *found = &routes[i];
                return 0;
            }
        }
    }
    for (size_t i = 0; i < CUBBY_COUNT(refused); i++) {
        if (same(refused[i].kind, kind) &&
            (!refused[i].action || same(refused[i].action, action))) {
            cubby_fail(error, CUBBY_INVALID, "Cubby does not support %s", refused[i].advice);
            return api_fail_as(call, 400, "Unsupported", CUBBY_INVALID);
        }
    }
    cubby_fail(error, CUBBY_NOT_FOUND, "Cubby has no route %s %.200s", method,
               cubby_get_string(head, "path", ""));
    return api_fail_as(call, has_path ? 405 : 404, NULL, CUBBY_NOT_FOUND);
}

static int body_read(api_call *call, cubby_error *error) {
    if (door_read_json(call->request, &call->body, error) < 0) {
        return cubby_error_prefix(error, "cannot read the request's JSON");
    }
    call->body = call->body ? call->body : cubby_object();
    return cubby_value_is(call->body, CUBBY_OBJECT)
               ? 0
               : cubby_fail(error, CUBBY_INVALID, "the request's body must be a JSON object");
}

static int call_run(api_call *call, cubby_error *error) {
    const struct api_route *route = NULL;
    CUBBY_TRY(route_find(call, &route, error));
    CUBBY_TRY(route->needs & TAKES_JSON ? body_read(call, error) : 0);
    CUBBY_TRY(route->needs & FINDS_BOX ? api_box_find(call, error) : 0);
    CUBBY_TRY(route->needs & WAKES_BOX ? api_box_wake(call, error) : 0);
    return route->handler(call, error);
}

static int serve(api_call call, cubby_error *error) {
    int result = call_run(&call, error);
    box_clear(&call.box);
    cubby_value_clear(&call.body);
    return result < 0 && !call.answered ? api_reject(&call, error) : result;
}

static int on_kind(void *state, door_request *request, cubby_error *error) {
    return serve((api_call){state, request, door_wait(request)}, error);
}

/* A name with a NUL is taken as the empty one, which nothing has. */
static int on_name(void *state, door_request *request, cubby_error *error) {
    const char *name = door_part(request, "name");
    return serve((api_call){state, request, door_wait(request), name ? name : ""}, error);
}

static int state_open(const door_context *context, void **opened, cubby_error *error) {
    CUBBY_AUTO_FREE langsmith_state *state = malloc(sizeof *state);
    capture_table *captures = state ? capture_table_new() : NULL;
    command_table *commands = captures ? command_table_new() : NULL;
    if (!commands) {
        capture_table_free(captures);
        return cubby_fail_memory(error);
    }
    *state = (langsmith_state){context, commands, captures, PTHREAD_MUTEX_INITIALIZER};
    *opened = CUBBY_MOVE(state);
    return 0;
}

static void state_close(void *opened) {
    langsmith_state *state = opened;
    command_table_free(state->commands);
    capture_table_free(state->captures);
    free(state);
}

static void check(const service_settings *settings, cubby_value *problems) {
    (void)settings;
    egress_secrets_check(problems);
}

static void find_token(const door_request *request, cubby_buffer *token) {
    cubby_buffer_append_text(token, cubby_text_of(door_header(request, "x-api-key")));
}

static cubby_value *refusal(int status, const cubby_error *error) {
    return api_refusal(status, NULL, error);
}

static cubby_value *metrics(void *state) {
    return command_table_counters(((langsmith_state *)state)->commands);
}

const door langsmith_door = {
    .name = LANGSMITH_DOOR,
    .routes =
        (const door_route[]){
            {NULL, LANGSMITH_PREFIX "/{kind}", on_kind},
            {NULL, LANGSMITH_PREFIX "/{kind}/{name}", on_name},
            {NULL, LANGSMITH_PREFIX "/{kind}/{name}/{action...}", on_name},
            {NULL, "/v2/sandboxes/{kind}", on_kind},
            {NULL, "/v2/sandboxes/{kind}/{name}", on_name},
            {NULL, "/v2/sandboxes/{kind}/{name}/{action...}", on_name},
            {0},
        },
    .check = check,
    .open = state_open,
    .close = state_close,
    .place = langsmith_place,
    .find_token = find_token,
    .refusal = refusal,
    .metrics = metrics,
};
