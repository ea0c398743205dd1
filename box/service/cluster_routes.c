/* Mounts box/cluster. The door's own token may only look. */
#include "box/service/cluster_routes.h"

enum {
    MAX_QUESTIONS = 256, /* Above what a peer sends at once, with those that it has cancelled. */
};

static int check_caller(const door_context *context, door_request *request, bool changes,
                        cubby_error *error) {
    if (!context->cluster) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "this service has no --replica, so stands alone");
    }
    return changes && !door_is_operator(request)
               ? cubby_fail(error, CUBBY_DENIED, "this needs the operator's token")
               : 0;
}

static int serve_peer(void *state, door_request *request, cubby_error *error) {
    const door_context *context = state;
    CUBBY_TRY(check_caller(context, request, true, error));
    rpc_options options = {cluster_serve, context->cluster, MAX_QUESTIONS, .carry_codes = true};
    return door_serve_rpc(request, &options, error);
}

static int describe(void *state, door_request *request, cubby_error *error) {
    const door_context *context = state;
    CUBBY_TRY(check_caller(context, request, false, error));
    CUBBY_AUTO_VALUE cubby_value *shown = cluster_describe(context->cluster, door_wait(request));
    return door_reply_json(request, 200, shown, error);
}

static int forget(void *state, door_request *request, cubby_error *error) {
    const door_context *context = state;
    CUBBY_TRY(check_caller(context, request, true, error));
    CUBBY_TRY(cluster_forget(context->cluster, door_part(request, "volume") ?: "",
                             door_wait(request), error));
    return describe(state, request, error);
}

static cubby_value *gather_metrics(void *state) {
    const door_context *context = state;
    return context->cluster ? cluster_counters(context->cluster) : NULL;
}

static const door_route routes[] = {
    {DOOR_WEBSOCKET, CLUSTER_PATH, serve_peer},
    {"GET", "/cluster", describe},
    {"DELETE", "/cluster/volumes/{volume}", forget},
    {0},
};

const door cluster_routes = {.name = "cluster", .routes = routes, .metrics = gather_metrics};
