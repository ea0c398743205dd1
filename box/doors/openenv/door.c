/* The routes, and the environments that stand behind them. */
#include "box/doors/openenv/door.h"

#include "box/doors/openenv/requests.h"
#include "box/doors/openenv/socket.h"
#include "box/doors/openenv/tasks.h"

#include <string.h>
#include <strings.h>

#define DOOR_NAME "openenv"
#define BASE "/openenv/{environment}"
#define MAX_TIMEOUT_SECONDS 86400
#define STATUS_UNPROCESSABLE 422

extern const char openenv_documents[]; /* documents.json */

typedef struct openenv {
    const door_context *context;
    environment_set environments;
    slot_table table;
} openenv;

static int caller_of(openenv *self, door_request *request, openenv_caller *caller,
                     cubby_error *error) {
    const environment *found =
        environment_find(&self->environments, door_part(request, "environment"));
    *caller = (openenv_caller){&self->table, found, NULL, door_wait(request)};
    return found ? 0 : cubby_fail(error, CUBBY_NOT_FOUND, "there is no environment of that name");
}

static int reply_take(door_request *request, cubby_value *body, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *taken = body;
    return door_reply_json(request, 200, taken, error);
}

/* The route's last part names the document. */
static int on_document(void *state, door_request *request, cubby_error *error) {
    openenv_caller caller;
    CUBBY_TRY(caller_of(state, request, &caller, error));
    const char *name = strrchr(cubby_get_string(door_head(request), "path", "/"), '/') + 1;
    if (strcmp(name, "health") == 0) {
        CUBBY_TRY(environment_check_needs(caller.environment, error));
    }
    CUBBY_AUTO_VALUE cubby_value *documents = NULL;
    CUBBY_TRY(cubby_json_parse(cubby_text_of(openenv_documents), &documents, error));
    cubby_value *own_name = cubby_string(caller.environment->name);
    cubby_object_set_take(documents, "list_environments",
                          CUBBY_ARRAY_OF(cubby_value_ref(own_name)));
    cubby_object_set_take(
        documents, "metadata",
        CUBBY_OBJECT_OF({"name", own_name},
                        {"description", cubby_string(caller.environment->description)}));
    return reply_take(request, cubby_value_ref(cubby_get(documents, name)), error);
}

static int on_tasks(void *state, door_request *request, cubby_error *error) {
    openenv_caller caller;
    CUBBY_TRY(caller_of(state, request, &caller, error));
    const char *name = door_part(request, "name"), *question = door_part(request, "question");
    if (!name || strcasecmp(name, caller.environment->name) != 0) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "this environment is named %s",
                          caller.environment->name);
    }
    if (!question) {
        return reply_take(request, openenv_splits(), error);
    }
    CUBBY_AUTO_VALUE cubby_value *body = NULL;
    cubby_value *reply = NULL;
    CUBBY_TRY(door_read_json(request, &body, error));
    CUBBY_TRY(openenv_tasks(caller.environment, question, body, &reply, error));
    return reply_take(request, reply, error);
}

typedef int slot_request(slot *slot, door_request *request, cubby_value **reply,
                         cubby_error *error);

/* As in the reference server, a request gets an environment of its own, unless it names one. */
static int slot_serve(void *state, door_request *request, slot_request *serve, cubby_error *error) {
    openenv_caller caller;
    CUBBY_TRY(caller_of(state, request, &caller, error));
    const char *id = door_query(request, "session_id");
    AUTO_SLOT slot *slot = NULL;
    CUBBY_TRY(id ? slot_find(caller.table, caller.environment, id, &slot, error)
                 : slot_open(caller.table, caller.environment, &slot, error));
    cubby_value *reply = NULL;
    int code = serve(slot, request, &reply, error);
    if (code == CUBBY_INVALID || code == CUBBY_DENIED) {
        cubby_error cause = *error;
        return door_refuse(request, code == CUBBY_INVALID ? STATUS_UNPROCESSABLE : 409, error, "%s",
                           cause.message);
    }
    CUBBY_TRY(code);
    slot_tidy(slot);
    slot_release(&slot);
    return reply_take(request, reply, error);
}

static int serve_reset(slot *slot, door_request *request, cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *body = NULL;
    CUBBY_TRY(door_read_json(request, &body, error));
    return request_reset(slot, body, door_wait(request), reply, error);
}

static int serve_step(slot *slot, door_request *request, cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *body = NULL;
    CUBBY_TRY(door_read_json(request, &body, error));
    const cubby_value *action = cubby_get(body, "action"), *timeout = cubby_get(body, "timeout_s");
    CUBBY_TRY(action_check(action, error));
    double seconds = cubby_as_float(timeout, 0);
    if (cubby_value_type(timeout) != CUBBY_NULL && seconds <= 0) {
        return cubby_fail(error, CUBBY_INVALID, "timeout_s must be a number above 0");
    }
    CUBBY_AUTO_VALUE cubby_value *statement = NULL;
    if (!door_query(request, "session_id")) {
        CUBBY_TRY(request_begin(slot, body, door_wait(request), &statement, error));
    }
    int64_t timeout_ms = seconds > MAX_TIMEOUT_SECONDS ? 0 : (int64_t)(seconds * 1000 + 0.999);
    return request_step(slot, action, timeout_ms, door_wait(request), reply, error);
}

static int serve_state(slot *slot, door_request *request, cubby_value **reply, cubby_error *error) {
    (void)request, (void)error;
    *reply = request_state(slot);
    return 0;
}

static int on_reset(void *state, door_request *request, cubby_error *error) {
    return slot_serve(state, request, serve_reset, error);
}

static int on_step(void *state, door_request *request, cubby_error *error) {
    return slot_serve(state, request, serve_step, error);
}

static int on_state(void *state, door_request *request, cubby_error *error) {
    return slot_serve(state, request, serve_state, error);
}

/* OpenEnv's validator has no token, and wants a JSON-RPC reply all the same. */
static int on_rpc(void *state, door_request *request, cubby_error *error) {
    openenv_caller caller;
    CUBBY_TRY(caller_of(state, request, &caller, error));
    if (!door_is_authorised(request)) {
        return reply_take(
            request,
            json_rpc_failure(NULL, JSON_RPC_SERVER_ERROR, "this needs the service's token"), error);
    }
    CUBBY_AUTO_BUFFER cubby_buffer body = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(door_read_all(request, &body, error));
    return reply_take(request, openenv_rpc_text(&caller, cubby_buffer_text(&body)), error);
}

static int on_socket(void *state, door_request *request, cubby_error *error) {
    openenv *self = state;
    openenv_caller caller;
    CUBBY_TRY(caller_of(self, request, &caller, error));
    bool tools = cubby_text_ends_with(cubby_get_text(door_head(request), "path"), "/mcp");
    return openenv_socket_serve(tools ? OPENENV_TOOLS : OPENENV_EPISODES, caller, request,
                                self->context->draining, error);
}

static void settings_check(const service_settings *settings, cubby_value *problems) {
    if (settings->max_episodes < 1) {
        cubby_array_push_take(problems, cubby_string("--max-episodes must be at least 1"));
    }
    AUTO_ENVIRONMENTS environment_set set = {0};
    environment_set_load(&set, settings->bundled_environments, settings->environments, problems);
}

static void openenv_close(void *state) {
    openenv *self = state;
    slot_table_clear(&self->table);
    environment_set_clear(&self->environments);
    free(self);
}

/* Only running an operator's programs shows whether they work. */
static int trials_run(openenv *self, cubby_error *error) {
    for (size_t i = 0; i < self->environments.count; i++) {
        const environment *environment = &self->environments.members[i];
        AUTO_EPISODE episode *trial = NULL;
        CUBBY_AUTO_VALUE cubby_value *outcome = NULL;
        if (!environment->bundled &&
            episode_start(&self->table.pool, &(episode_request){environment}, cubby_wait_forever(),
                          &trial, &outcome, error) < 0) {
            return cubby_error_prefix(error, "%s", environment->path);
        }
    }
    return 0;
}

static int openenv_open(const door_context *context, void **state, cubby_error *error) {
    const service_settings *settings = context->settings;
    openenv *self = malloc(sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    *self = (openenv){context, .table = SLOT_TABLE_INIT};
    self->table.max_slots = settings->max_episodes;
    episode_pool_init(&self->table.pool, context->engine, &self->environments, DOOR_NAME);
    CUBBY_AUTO_VALUE cubby_value *problems = cubby_array();
    environment_set_load(&self->environments, settings->bundled_environments,
                         settings->environments, problems);
    int result = cubby_count(problems) > 0 ? cubby_fail(error, CUBBY_INVALID, "%s",
                                                        cubby_as_text(cubby_at(problems, 0)).data)
                                           : trials_run(self, error);
    if (result < 0) {
        openenv_close(self);
        return result;
    }
    *state = self;
    return 0;
}

static cubby_value *refusal(int status, const cubby_error *error) {
    (void)status;
    return CUBBY_OBJECT_OF({"detail", cubby_string(error->message)});
}

static cubby_value *metrics(void *state) {
    slot_table *table = &((openenv *)state)->table;
    return CUBBY_OBJECT_OF({"sessions", cubby_int(slot_table_count(table))},
                           {"gradings_total", cubby_int(table->pool.gradings)},
                           {"failed_gradings_total", cubby_int(table->pool.failed_gradings)});
}

const door openenv_door = {
    .name = DOOR_NAME,
    .routes =
        (const door_route[]){
            {"GET", BASE "/health", on_document, .open = true},
            {"GET", BASE "/metadata", on_document, .open = true},
            {"GET", BASE "/schema", on_document, .open = true},
            {"GET", BASE "/openapi.json", on_document, .open = true},
            {"POST", BASE "/mcp", on_rpc, .open = true},
            {DOOR_WEBSOCKET, BASE "/ws", on_socket},
            {DOOR_WEBSOCKET, BASE "/mcp", on_socket},
            {"POST", BASE "/reset", on_reset},
            {"POST", BASE "/step", on_step},
            {"GET", BASE "/state", on_state},
            {"GET", BASE "/list_environments", on_document},
            {"GET", BASE "/{name}/splits", on_tasks},
            {"POST", BASE "/{name}/{question}", on_tasks},
            {0},
        },
    .check = settings_check,
    .open = openenv_open,
    .close = openenv_close,
    .refusal = refusal,
    .metrics = metrics,
};
