/* Registration, and the actions that a host calls on a plugin. */
#include "sdk/runner/connection.h"

#include "sdk/runner/manifest.h"
#include "sdk/runner/run.h"

#include <cubby/log.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>

#define HANDSHAKE_TIMEOUT_MS 10000
#define REGISTER_TIMEOUT_MS 60000

typedef struct live_run {
    const char *id;
    LIST_ENTRY(live_run) next;
} live_run;

typedef struct plugin_connection {
    const connection_settings *settings;
    atomic_bool initialized;
    rpc *link;

    pthread_mutex_t mutex;
    pthread_cond_t returned;
    LIST_HEAD(, live_run) runs;
    bool ended;
} connection;

static cubby_value *document_new(const cubby_value *manifest, const cubby_value *document,
                                 const char *path) {
    return CUBBY_OBJECT_OF(
        {"owner", cubby_string_printf("%s/%s", cubby_get_string(manifest, "author", ""),
                                      cubby_get_string(manifest, "name", ""))},
        {"manifest", cubby_value_ref(document)}, {"rel_path", cubby_string(path)});
}

/* LangBot's PluginContainer. */
static cubby_value *container_new(connection *state, const cubby_value *data) {
    (void)data;
    const cubby_value *manifest = state->settings->manifest;
    CUBBY_AUTO_VALUE cubby_value *documents = manifest_to_langbot(manifest);
    cubby_value *runner = CUBBY_OBJECT_OF(
        {"manifest", document_new(manifest, cubby_get(documents, "runner"), MANIFEST_RUNNER_PATH)},
        {"component_instance", cubby_null()}, {"component_config", cubby_object()});
    return CUBBY_OBJECT_OF(
        {"debug", cubby_bool(true)}, {"install_source", cubby_string("")},
        {"install_info", cubby_object()},
        {"manifest", document_new(manifest, cubby_get(documents, "plugin"), MANIFEST_PLUGIN_PATH)},
        {"plugin_instance", cubby_null()}, {"enabled", cubby_bool(true)},
        {"priority", cubby_int(0)}, {"plugin_config", cubby_object()},
        {"status", cubby_string(state->initialized ? "initialized" : "mounted")},
        {"components", CUBBY_ARRAY_OF(runner)});
}

static cubby_value *initialize(connection *state, const cubby_value *data) {
    (void)data;
    state->initialized = true;
    return NULL;
}

static cubby_value *event_pass(connection *state, const cubby_value *data) {
    (void)state;
    return CUBBY_OBJECT_OF({"emitted", cubby_bool(false)},
                           {"event_context", cubby_value_ref(cubby_get(data, "event_context"))});
}

static cubby_value *no_file(connection *state, const cubby_value *data) {
    (void)state;
    (void)data;
    return CUBBY_OBJECT_OF({"plugin_icon_file_key", cubby_string("")},
                           {"plugin_readme_file_key", cubby_string("")},
                           {"file_file_key", cubby_null()}, {"mime_type", cubby_string("")});
}

/* No function means the answer {}. After `shutdown`, the host closes the connection. */
static const struct {
    const char *action;
    cubby_value *(*answer)(connection *state, const cubby_value *data);
} actions[] = {
    {"initialize_plugin", initialize}, {"get_plugin_container", container_new},
    {"emit_event", event_pass},        {"get_plugin_icon", no_file},
    {"get_plugin_readme", no_file},    {"get_plugin_assets_file", no_file},
    {"plugin_diagnostic", NULL},       {"shutdown", NULL},
};

static int run_enter(connection *state, live_run *run, cubby_error *error) {
    CUBBY_LOCK(&state->mutex);
    if (state->ended) {
        return cubby_fail(error, CUBBY_DISCONNECTED, "the connection has ended");
    }
    LIST_INSERT_HEAD(&state->runs, run, next);
    return 0;
}

static int run_serve(connection *state, rpc_request *request, cubby_error *error) {
    live_run run = {
        cubby_as_string(cubby_get_path(rpc_request_data(request), "context.run_id"), "")};
    CUBBY_TRY(run_enter(state, &run, error));
    int status =
        plugin_run_serve(request, state->settings->runner, state->settings->manifest, error);
    CUBBY_LOCK(&state->mutex);
    LIST_REMOVE(&run, next);
    pthread_cond_broadcast(&state->returned);
    return status;
}

static int request_handle(void *user, rpc_request *request, cubby_value **reply,
                          cubby_error *error) {
    connection *state = user;
    const char *action = rpc_request_action(request);
    if (strcmp(action, "run_runner") == 0) {
        return run_serve(state, request, error);
    }
    for (size_t i = 0; i < CUBBY_COUNT(actions); i++) {
        if (strcmp(action, actions[i].action) == 0) {
            *reply = actions[i].answer ? actions[i].answer(state, rpc_request_data(request)) : NULL;
            return 0;
        }
    }
    return cubby_fail(error, CUBBY_NOT_FOUND, "this plugin does not serve the action %s", action);
}

static int connection_dial(const connection_settings *settings, websocket_loop *loop,
                           websocket **socket, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *headers =
        CUBBY_OBJECT_OF({"Authorization", cubby_string_printf("Bearer %s", settings->token)},
                        {"X-LangBot-Plugin-Debug-Key", cubby_string(settings->token)});
    websocket_options options = {
        .subprotocol = settings->flags & CUBBY_PLUGIN_JSON_ONLY ? NULL : RPC_SUBPROTOCOL,
        .headers = *settings->token ? headers : NULL,
    };
    cubby_wait wait = {cubby_now_ms() + HANDSHAKE_TIMEOUT_MS, settings->stop};
    return websocket_connect(loop, settings->address, &options, wait, socket, error);
}

static int connection_register(connection *state, rpc *link, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *data = CUBBY_OBJECT_OF(
        {"plugin_container", container_new(state, NULL)}, {"prod_mode", cubby_bool(false)},
        {"plugin_debug_key", cubby_string(state->settings->token)},
        {"registration_capability", cubby_string("")});
    cubby_wait wait = {cubby_now_ms() + REGISTER_TIMEOUT_MS, state->settings->stop};
    if (rpc_ask(link, "register_plugin", data, wait, NULL, error) < 0) {
        return cubby_error_prefix(error, "cannot register with the host");
    }
    return 0;
}

static int end_wait(rpc *link, cubby_cancel *stop, cubby_error *error) {
    int ended_fd = cubby_cancel_fd(rpc_ended(link));
    if (ended_fd < 0) {
        return cubby_fail_errno(error, "cannot watch the connection");
    }
    CUBBY_TRY(cubby_wait_fd((cubby_wait){CUBBY_NEVER, stop}, ended_fd, POLLIN, "the host", error));
    return rpc_check(link, error);
}

plugin_connection *plugin_connection_new(const connection_settings *settings) {
    connection *state = malloc(sizeof *state);
    if (state) {
        *state = (connection){settings, .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .returned = PTHREAD_COND_INITIALIZER};
    }
    return state;
}

int plugin_connection_run(plugin_connection *state, websocket_loop *loop, bool *registered,
                          cubby_error *error) {
    const connection_settings *settings = state->settings;
    websocket *socket = NULL;
    CUBBY_TRY(connection_dial(settings, loop, &socket, error));
    CUBBY_TRY(rpc_open_take(socket, &(rpc_options){request_handle, state}, &state->link, error));
    int status = connection_register(state, state->link, error);
    if (status == 0) {
        *registered = true;
        cubby_log(settings->flags & CUBBY_PLUGIN_RECONNECT ? CUBBY_LOG_INFO : CUBBY_LOG_DEBUG,
                  "%s is registered with its host",
                  cubby_get_string(settings->manifest, "name", ""));
        status = end_wait(state->link, settings->stop, error);
    }
    rpc_close(state->link);
    return status;
}

static bool runs_await(connection *state, cubby_wait wait, cubby_value *stuck) {
    CUBBY_LOCK(&state->mutex);
    state->ended = true;
    while (!LIST_EMPTY(&state->runs) &&
           cubby_wait_cond(wait, &state->returned, &state->mutex, "the runs", NULL) == 0) {
    }
    const live_run *run;
    LIST_FOREACH(run, &state->runs, next) {
        cubby_array_push_take(stuck, cubby_string(run->id));
    }
    return LIST_EMPTY(&state->runs);
}

bool plugin_connection_free(plugin_connection *state, cubby_wait wait, cubby_value *stuck) {
    if (!runs_await(state, wait, stuck)) {
        return false;
    }
    rpc_free(state->link);
    free(state);
    return true;
}
