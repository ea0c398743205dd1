/* Each action, as calls on the leases and the engine. */
#include "box/doors/langbot/actions.h"

#include "box/doors/langbot/agent_request.h"
#include "box/doors/langbot/inheritance.h"
#include "box/tree/tree.h"

#include <string.h>

enum {
    CHECK_TIMEOUT_MS = 10000,
    OPEN_TIMEOUT_MS = 50000,
    MAX_LIMIT = 1000000,
};

typedef struct call {
    langbot *self;
    const cubby_value *data;
    cubby_wait wait;
    tenant caller;    /* From SCOPE_TENANT on. */
    lease *lease;     /* From SCOPE_SESSION on. */
    managed *process; /* In SCOPE_PROCESS. */
} call;

static cubby_value *backend_of(const call *asked) {
    cubby_error error;
    cubby_wait wait = cubby_wait_within(asked->wait, CHECK_TIMEOUT_MS);
    bool available = engine_check(asked->self->context->engine, wait, &error) == 0;
    return CUBBY_OBJECT_OF({"name", cubby_string(WIRE_BACKEND)},
                           {"available", cubby_bool(available)},
                           {"reason", available ? NULL : cubby_string(error.message)});
}

static int get_backend(const call *asked, cubby_value **reply, cubby_error *error) {
    (void)error;
    *reply = backend_of(asked);
    return 0;
}

static int read_limit(const call *asked, const char *name, int64_t *limit, cubby_error *error) {
    const cubby_value *given = cubby_get(cubby_get(asked->data, "limits"), name);
    *limit = given ? cubby_as_int(given, -1) : *limit;
    if (*limit < 0 || *limit > MAX_LIMIT) {
        return cubby_fail(error, CUBBY_INVALID, "box.limits.%s must be a whole number up to %d",
                          name, MAX_LIMIT);
    }
    return 0;
}

static int set_limits(const call *asked, cubby_value **reply, cubby_error *error) {
    (void)reply;
    int64_t max_sessions = LEASES_DEFAULT_LIMIT;
    int64_t max_running = MANAGED_DEFAULT_RUNNING;
    int64_t max_ended = MANAGED_DEFAULT_ENDED;
    CUBBY_TRY(read_limit(asked, "max_sessions", &max_sessions, error));
    CUBBY_TRY(read_limit(asked, "max_managed_processes", &max_running, error));
    CUBBY_TRY(read_limit(asked, "max_completed_processes", &max_ended, error));
    langbot *self = asked->self;
    leases_set_limit(self->leases, max_sessions);
    managed_set_limits(self->processes, max_running, max_ended);
    return 0;
}

static bool covers_inbox(const lease *one, const void *user) {
    (void)user;
    return workspace_covers_inbox(one->workspace);
}

/* The settings can hold keys for other backends, so none is kept or logged. */
static int init(const call *asked, cubby_value **reply, cubby_error *error) {
    if (cubby_as_bool(cubby_get_path(asked->data, "admission.required"), false)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "box.admission.required is for LangBot's hosted edition, which Cubby "
                          "does not serve");
    }
    CUBBY_TRY(set_limits(asked, reply, error));
    langbot *self = asked->self;

    /* LangBot removes its inboxes next, with what is in them and the mounts that cover them. */
    leases_end(self->leases, covers_inbox, NULL);
    workspace_hold_inboxes(&self->workspaces, cubby_wait_within(asked->wait, CHECK_TIMEOUT_MS));
    *reply = CUBBY_OBJECT_OF({"initialized", cubby_bool(true)});
    return 0;
}

static int shut_down(const call *asked, cubby_value **reply, cubby_error *error) {
    (void)reply, (void)error;
    leases_end(asked->self->leases, NULL, NULL);
    return 0;
}

/* The members that the status and the storage analysis share. */
static cubby_value *activity_of(const call *asked, const cubby_value *capacity) {
    return CUBBY_OBJECT_OF({"active_sessions", cubby_value_ref(cubby_get(capacity, "used"))},
                           {"managed_processes", cubby_int(managed_count_running(
                                                     asked->self->processes, &asked->caller))});
}

static int get_status(const call *asked, cubby_value **reply, cubby_error *error) {
    (void)error;
    cubby_value *capacity = leases_capacity(asked->self->leases, &asked->caller);
    cubby_value *backend = backend_of(asked);
    *reply = activity_of(asked, capacity);
    if (cubby_get(backend, "reason")) {
        cubby_object_set_take(*reply, "connector_error",
                              cubby_value_ref(cubby_get(backend, "reason")));
    }
    cubby_object_set_take(
        *reply, "limits",
        CUBBY_OBJECT_OF({"max_sessions", cubby_value_ref(cubby_get(capacity, "limit"))}));
    cubby_object_set_take(*reply, "backend", backend);
    cubby_object_set_take(*reply, "capacity", capacity);
    cubby_object_set_take(*reply, "session_ttl_sec", cubby_int(LEASE_TTL_SECONDS));
    return 0;
}

static int measure_box(engine *boxes, const char *id, cubby_wait wait, tree_size *size) {
    cubby_error error;
    AUTO_BOX box *found = NULL;
    CUBBY_AUTO_CLOSE int folder = -1;
    CUBBY_TRY(box_open_id(boxes, id, &found, &error));
    CUBBY_TRY(box_workspace_open(found, &folder, &error));
    return tree_measure(folder, wait, size, &error);
}

static int analyse_storage(const call *asked, cubby_value **reply, cubby_error *error) {
    engine *boxes = asked->self->context->engine;
    CUBBY_AUTO_VALUE cubby_value *listed = NULL;
    CUBBY_TRY(engine_list(boxes, WIRE_DOOR, asked->caller.name, &listed, error));
    cubby_wait wait = cubby_wait_within(asked->wait, OPEN_TIMEOUT_MS);
    int64_t bytes = 0, entries = 0, failures = 0;
    for (size_t i = 0; i < cubby_count(listed); i++) {
        tree_size size = {0};
        failures +=
            measure_box(boxes, cubby_get_string(cubby_at(listed, i), "id", ""), wait, &size) < 0;
        bytes += size.bytes;
        entries += size.entries;
    }
    cubby_value *workspaces = CUBBY_OBJECT_OF(
        {"key", cubby_string("session_workspaces")},
        {"path", cubby_string_printf(WIRE_WORKSPACE " (%zu boxes)", cubby_count(listed))},
        {"kind", cubby_string("root")}, {"exists", cubby_bool(cubby_count(listed) > 0)},
        {"size_bytes", cubby_int(bytes)}, {"file_count", cubby_int(entries)},
        {"error_count", cubby_int(failures)}, {"scope", cubby_string("sandbox_sessions")});
    CUBBY_AUTO_VALUE cubby_value *capacity = leases_capacity(asked->self->leases, &asked->caller);
    *reply = activity_of(asked, capacity);
    cubby_object_set_take(*reply, "size_bytes", cubby_int(bytes));
    cubby_object_set_take(*reply, "directories", CUBBY_ARRAY_OF(workspaces));
    return 0;
}

static int open_lease(const call *asked, const cubby_value *spec, lease **held,
                      cubby_error *error) {
    return lease_open(asked->self->leases, &asked->caller, spec,
                      cubby_wait_within(asked->wait, OPEN_TIMEOUT_MS), held, error);
}

static int create_session(const call *asked, cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *spec = NULL;
    CUBBY_TRY(wire_box_spec(asked->data, &spec, error));
    cubby_wait wait = cubby_wait_within(asked->wait, OPEN_TIMEOUT_MS);
    CUBBY_TRY(engine_check(asked->self->context->engine, wait, error));
    AUTO_LEASE lease *one = NULL;
    CUBBY_TRY(open_lease(asked, spec, &one, error));
    CUBBY_TRY(workspace_expect_imports(one->workspace, error));
    AUTO_MOUNT_LIST mount_list checked = {0};
    CUBBY_TRY(workspace_open_mounts(one->workspace, one->box, cubby_get(spec, "extra_mounts"),
                                    &checked, wait, error));
    *reply = lease_describe(one);
    return 0;
}

static int execute(const call *asked, cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *spec = NULL;
    CUBBY_TRY(wire_box_spec(asked->data, &spec, error));
    if (cubby_get_text(spec, "cmd").size == 0) {
        return cubby_fail(error, CUBBY_INVALID, "cmd must not be empty");
    }
    CUBBY_AUTO_VALUE cubby_value *request = NULL;
    CUBBY_TRY(agent_request_read(spec, &request, error));
    AUTO_LEASE lease *one = NULL;
    CUBBY_TRY(open_lease(asked, spec, &one, error));
    if (request) {
        return agent_request_serve(&asked->self->context->settings->engine, one, spec, request,
                                   cubby_wait_within(asked->wait, OPEN_TIMEOUT_MS), reply, error);
    }
    return command_run(one, spec, asked->wait, reply, error);
}

static int list_sessions(const call *asked, cubby_value **reply, cubby_error *error) {
    (void)error;
    *reply = CUBBY_OBJECT_OF({"sessions", leases_list(asked->self->leases, &asked->caller)});
    return 0;
}

static int get_session(const call *asked, cubby_value **reply, cubby_error *error) {
    (void)error;
    *reply = lease_describe(asked->lease);
    CUBBY_AUTO_VALUE cubby_value *processes = managed_list(asked->self->processes, asked->lease);
    if (cubby_get(processes, "default")) {
        cubby_object_set_take(*reply, "managed_process",
                              cubby_value_ref(cubby_get(processes, "default")));
    }
    if (cubby_count(processes) > 0) {
        cubby_object_set_take(*reply, "managed_processes", CUBBY_MOVE(processes));
    }
    return 0;
}

static int delete_session(const call *asked, cubby_value **reply, cubby_error *error) {
    (void)error;
    lease_end(asked->lease);
    *reply = CUBBY_OBJECT_OF({"deleted", cubby_value_ref(cubby_get(asked->data, "session_id"))});
    return 0;
}

static int start_process(const call *asked, cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *spec = NULL;
    CUBBY_TRY(wire_process_spec(cubby_get(asked->data, "spec"), &spec, error));
    AUTO_MANAGED managed *one = NULL;
    CUBBY_TRY(managed_start(asked->self->processes, asked->lease, spec, asked->wait, &one, error));
    *reply = managed_describe(one);
    return 0;
}

static const char *process_id_of(const call *asked) {
    return cubby_get_string(asked->data, "process_id", "default");
}

static int get_process(const call *asked, cubby_value **reply, cubby_error *error) {
    (void)error;
    *reply = managed_describe(asked->process);
    return 0;
}

static int stop_process(const call *asked, cubby_value **reply, cubby_error *error) {
    (void)error;
    managed_stop(asked->process);
    *reply = CUBBY_OBJECT_OF({"stopped", cubby_string(process_id_of(asked))});
    return 0;
}

/* What is looked up before an action runs. Each takes in those before it. */
typedef enum scope {
    SCOPE_INSTANCE,
    SCOPE_TENANT,
    SCOPE_SESSION,
    SCOPE_PROCESS,
} scope;

typedef struct action {
    const char *name;
    scope scope;
    int (*run)(const call *asked, cubby_value **reply, cubby_error *error);
    inheritance_step *step; /* In place of `run`. */
} action;

static const action actions[] = {
    {"box_exec", SCOPE_TENANT, execute},
    {"box_init", SCOPE_INSTANCE, init},
    {ACTION_SET_LIMITS, SCOPE_INSTANCE, set_limits},
    {"box_health", SCOPE_INSTANCE, get_backend},
    {"box_get_backend_info", SCOPE_INSTANCE, get_backend},
    {"box_shutdown", SCOPE_INSTANCE, shut_down},
    {"box_status", SCOPE_TENANT, get_status},
    {"box_get_storage_analysis", SCOPE_TENANT, analyse_storage},
    {"box_create_session", SCOPE_TENANT, create_session},
    {"box_get_sessions", SCOPE_TENANT, list_sessions},
    {"box_get_session", SCOPE_SESSION, get_session},
    {"box_delete_session", SCOPE_SESSION, delete_session},
    {"box_start_managed_process", SCOPE_SESSION, start_process},
    {"box_get_managed_process", SCOPE_PROCESS, get_process},
    {"box_stop_managed_process", SCOPE_PROCESS, stop_process},
    {ACTION_INSPECT_BOXES, SCOPE_TENANT, .step = inheritance_inspect},
    {ACTION_DELETE_NEW_BOX, SCOPE_TENANT, .step = inheritance_delete_new},
    {ACTION_RENAME_OLD_BOX, SCOPE_TENANT, .step = inheritance_rename_old},
};

static int check_context(const langbot *self, const cubby_value *context, cubby_error *error) {
    if (!cubby_text_equals(cubby_get_text(context, "instance_uuid"), self->instance)) {
        return cubby_fail(error, CUBBY_DENIED,
                          "PermissionError: the action needs a Workspace context of the trusted "
                          "instance");
    }
    return 0;
}

int actions_identify(const langbot *self, const rpc_request *request, tenant *caller,
                     cubby_error *error) {
    const cubby_value *context = rpc_request_context(request);
    CUBBY_TRY(check_context(self, context, error));
    return wire_tenant(self->instance, cubby_get_string(context, "workspace_uuid", ""),
                       cubby_get_int(context, "placement_generation", 0), caller, error);
}

static int run_action(langbot *self, const action *chosen, const rpc_request *request,
                      cubby_value **reply, cubby_error *error) {
    call asked = {.self = self,
                  .data = rpc_request_data(request),
                  .wait = {.deadline_ms = CUBBY_NEVER, .cancel = rpc_request_cancel(request)}};
    const cubby_value *context = rpc_request_context(request);
    CUBBY_TRY(cubby_count(context) > 0 ? check_context(self, context, error) : 0);
    if (chosen->scope >= SCOPE_TENANT) {
        CUBBY_TRY(actions_identify(self, request, &asked.caller, error));
        CUBBY_TRY(leases_fence(self->leases, &asked.caller, true, error));
    }
    AUTO_LEASE lease *one = NULL;
    if (chosen->scope >= SCOPE_SESSION) {
        CUBBY_TRY(lease_find(self->leases, &asked.caller, asked.data, &one, error));
    }
    AUTO_MANAGED managed *found = NULL;
    if (chosen->scope >= SCOPE_PROCESS) {
        CUBBY_TRY(managed_find(self->processes, one, process_id_of(&asked), &found, error));
    }
    asked.lease = one;
    asked.process = found;
    return chosen->step ? chosen->step(self, &asked.caller, asked.data, asked.wait, reply, error)
                        : chosen->run(&asked, reply, error);
}

int actions_serve(void *user, rpc_request *request, cubby_value **reply, cubby_error *error) {
    const char *name = rpc_request_action(request);
    for (size_t i = 0; i < CUBBY_COUNT(actions); i++) {
        if (strcmp(actions[i].name, name) == 0) {
            int result = run_action(user, &actions[i], request, reply, error);
            return result < 0 ? wire_name_error(error) : 0;
        }
    }
    return cubby_fail(error, CUBBY_INVALID, "BoxValidationError: Cubby has no action %s", name);
}
