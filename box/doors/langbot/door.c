/* The door's routes: who may come in, and what each connection is handed to. */
#include "box/doors/langbot/door.h"

#include "box/doors/langbot/relay.h"
#include "box/doors/langbot/routing.h"
#include "box/service/forward.h"

#include <stdio.h>
#include <string.h>

#define TOKEN_HEADER "x-langbot-box-control-token"
#define INSTANCE_HEADER "x-langbot-instance-id"

static void check_settings(const service_settings *settings, cubby_value *problems) {
    roots_check(settings->mount_roots, problems);
}

static void close_door(void *state) {
    langbot *self = state;
    managed_table_free(self->processes);
    leases_free(self->leases);
    inbox_free(self->workspaces.inbox);
    roots_close(self->workspaces.roots);
    pthread_mutex_destroy(&self->naming_mutex);
    pthread_mutex_destroy(&self->mutex);
    free(self);
}

static int furnish(langbot *self, cubby_error *error) {
    engine *boxes = self->context->engine;
    const service_settings *settings = self->context->settings;
    CUBBY_TRY(
        roots_open(engine_state_fd(boxes), settings->mount_roots, &self->workspaces.roots, error));
    self->workspaces.shared = settings->shared_workspace;
    workspace_sweep_drafts(&self->workspaces);
    self->workspaces.inbox = inbox_new(boxes, self->context->cluster != NULL);
    self->leases = leases_new(boxes, &self->workspaces, settings->network);
    self->processes = managed_table_new();
    return self->workspaces.inbox && self->leases && self->processes ? 0 : cubby_fail_memory(error);
}

static int open_door(const door_context *context, void **state, cubby_error *error) {
    langbot *self = calloc(1, sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    self->context = context;
    pthread_mutex_init(&self->naming_mutex, NULL);
    pthread_mutex_init(&self->mutex, NULL);
    if (furnish(self, error) < 0) {
        close_door(self);
        return error->code;
    }
    *state = self;
    return 0;
}

static void find_token(const door_request *request, cubby_buffer *token) {
    const char *given = door_header(request, TOKEN_HEADER);
    cubby_buffer_append_text(token, cubby_text_of(given));
}

/* One service has one LangBot, which is the first to open the control connection. */
static int check_instance(langbot *self, door_request *request, bool may_be_first,
                          cubby_error *error) {
    cubby_text given = cubby_text_of(door_header(request, INSTANCE_HEADER));
    if (given.size == 0 || given.size >= sizeof self->instance) {
        return door_refuse(request, 401, error, "X-LangBot-Instance-Id is missing or too long");
    }
    CUBBY_LOCK(&self->mutex);
    if (may_be_first && self->instance[0] == '\0') {
        memcpy(self->instance, given.data, given.size);
    }
    if (!cubby_text_equals(given, self->instance)) {
        return door_refuse(request, 401, error,
                           "this service works for another LangBot until it is restarted");
    }
    return 0;
}

static int serve_control(void *state, door_request *request, cubby_error *error) {
    langbot *self = state;
    CUBBY_TRY(check_instance(self, request, true, error));
    routing connection = {self};
    CUBBY_TRY(door_mirror(request, (const char *[]){TOKEN_HEADER, INSTANCE_HEADER, NULL}, false,
                          &connection.others, error));
    rpc_options options = {.handler = routing_serve,
                           .user = &connection,
                           .max_requests = (size_t)self->context->settings->max_calls};
    int result = door_serve_rpc(request, &options, error);
    mirror_free(connection.others);
    return result;
}

/* Gives the tenant that the headers name, and what follows its prefix in the path's lease. */
static int identify_caller(const door_request *request, tenant *caller, const char **session_id,
                           cubby_error *error) {
    const char *digits = cubby_text_of(door_header(request, "x-langbot-placement-generation")).data;
    char *end = NULL;
    int64_t generation = strtoll(digits, &end, 10);
    CUBBY_TRY(wire_tenant(cubby_text_of(door_header(request, INSTANCE_HEADER)).data,
                          door_header(request, "x-langbot-workspace-id"), *end ? 0 : generation,
                          caller, error));
    char prefix[WIRE_NAMESPACE_SIZE + 32];
    int size = snprintf(prefix, sizeof prefix, "%s-g%lld-", caller->name, (long long)generation);
    cubby_text named = cubby_text_of(door_part(request, "session"));
    if (!cubby_text_starts_with(named, prefix)) {
        return cubby_fail(error, CUBBY_DENIED, "that session is not this Workspace's");
    }
    *session_id = named.data + size;
    return 0;
}

/* A relay goes to its lease's replica, which checks the caller. */
static int place(void *state, door_request *request, cubby_error *error) {
    (void)state;
    tenant caller;
    const char *session_id = NULL;
    if (identify_caller(request, &caller, &session_id, error) < 0) {
        return 0;
    }
    return door_forward(request, &(cluster_target){{WIRE_DOOR, caller.name, session_id}}, error);
}

static int serve_relay(void *state, door_request *request, cubby_error *error) {
    langbot *self = state;
    CUBBY_TRY(check_instance(self, request, false, error));
    tenant caller;
    const char *session_id = NULL;
    if (identify_caller(request, &caller, &session_id, error) < 0 ||
        leases_fence(self->leases, &caller, false, error) < 0) {
        return door_refuse(request, 401, error, "%s", error->message);
    }
    CUBBY_AUTO_VALUE cubby_value *named = CUBBY_OBJECT_OF({"session_id", cubby_string(session_id)});
    AUTO_LEASE lease *owner = NULL;
    CUBBY_TRY(lease_find(self->leases, &caller, named, &owner, error));
    const char *id = door_part(request, "process");
    AUTO_MANAGED managed *one = NULL;
    CUBBY_TRY(managed_find(self->processes, owner, id ? id : "default", &one, error));
    return relay_serve(one, request, error);
}

static cubby_value *gather_metrics(void *state) {
    langbot *self = state;
    CUBBY_AUTO_VALUE cubby_value *capacity = leases_capacity(self->leases, NULL);
    return CUBBY_OBJECT_OF(
        {"sessions", cubby_value_ref(cubby_get(capacity, "used"))},
        {"max_sessions", cubby_value_ref(cubby_get(capacity, "limit"))},
        {"managed_processes", cubby_int(managed_count_running(self->processes, NULL))});
}

static const door_route routes[] = {
    {DOOR_WEBSOCKET, "/rpc/ws", serve_control},
    {DOOR_WEBSOCKET, "/v1/sessions/{session}/managed-process/{process}/ws", serve_relay},
    {DOOR_WEBSOCKET, "/v1/sessions/{session}/managed-process/ws", serve_relay},
    {0},
};

const door langbot_door = {
    .name = WIRE_DOOR,
    .routes = routes,
    .check = check_settings,
    .open = open_door,
    .close = close_door,
    .place = place,
    .find_token = find_token,
    .metrics = gather_metrics,
};
