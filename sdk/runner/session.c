/* Registration, and the actions that a host calls on a plugin. */
#include "sdk/runner/session.h"

#include "sdk/runner/manifest.h"
#include "sdk/runner/run.h"

#include <cubby/log.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>

#define HANDSHAKE_TIMEOUT_MS 10000
#define REGISTER_TIMEOUT_MS 60000

typedef struct session {
    const session_settings *settings;
    atomic_bool initialized;
} session;

static cubby_value *document_new(const cubby_value *manifest, const cubby_value *document,
                                 const char *path) {
    return CUBBY_OBJECT_OF(
        {"owner", cubby_string_printf("%s/%s", cubby_get_string(manifest, "author", ""),
                                      cubby_get_string(manifest, "name", ""))},
        {"manifest", cubby_value_ref(document)}, {"rel_path", cubby_string(path)});
}

/* LangBot's PluginContainer. */
static cubby_value *container_new(session *state, const cubby_value *data) {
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

static cubby_value *initialize(session *state, const cubby_value *data) {
    (void)data;
    state->initialized = true;
    return NULL;
}

static cubby_value *event_pass(session *state, const cubby_value *data) {
    (void)state;
    return CUBBY_OBJECT_OF({"emitted", cubby_bool(false)},
                           {"event_context", cubby_value_ref(cubby_get(data, "event_context"))});
}

static cubby_value *no_file(session *state, const cubby_value *data) {
    (void)state;
    (void)data;
    return CUBBY_OBJECT_OF({"plugin_icon_file_key", cubby_string("")},
                           {"plugin_readme_file_key", cubby_string("")},
                           {"file_file_key", cubby_null()}, {"mime_type", cubby_string("")});
}

/* No function means the answer {}. After `shutdown`, the host closes the connection. */
static const struct {
    const char *action;
    cubby_value *(*answer)(session *state, const cubby_value *data);
} actions[] = {
    {"initialize_plugin", initialize}, {"get_plugin_container", container_new},
    {"emit_event", event_pass},        {"get_plugin_icon", no_file},
    {"get_plugin_readme", no_file},    {"get_plugin_assets_file", no_file},
    {"plugin_diagnostic", NULL},       {"shutdown", NULL},
};

static int request_handle(void *user, rpc_request *request, cubby_value **reply,
                          cubby_error *error) {
    session *state = user;
    const char *action = rpc_request_action(request);
    if (strcmp(action, "run_runner") == 0) {
        return plugin_run_serve(request, state->settings->runner, state->settings->manifest, error);
    }
    for (size_t i = 0; i < CUBBY_COUNT(actions); i++) {
        if (strcmp(action, actions[i].action) == 0) {
            *reply = actions[i].answer ? actions[i].answer(state, rpc_request_data(request)) : NULL;
            return 0;
        }
    }
    return cubby_fail(error, CUBBY_NOT_FOUND, "this plugin does not serve the action %s", action);
}

static int session_dial(const session_settings *settings, websocket_loop *loop, websocket **socket,
                        cubby_error *error) {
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

static int session_register(session *state, rpc *link, cubby_error *error) {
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

int plugin_session_run(const session_settings *settings, websocket_loop *loop, bool *registered,
                       cubby_error *error) {
    session state = {settings};
    websocket *socket = NULL;
    rpc *link = NULL;
    CUBBY_TRY(session_dial(settings, loop, &socket, error));
    CUBBY_TRY(rpc_open_take(socket, &(rpc_options){request_handle, &state}, &link, error));
    int status = session_register(&state, link, error);
    if (status == 0) {
        *registered = true;
        cubby_log(settings->flags & CUBBY_PLUGIN_RECONNECT ? CUBBY_LOG_INFO : CUBBY_LOG_DEBUG,
                  "%s is registered with its host",
                  cubby_get_string(settings->manifest, "name", ""));
        status = end_wait(link, settings->stop, error);
    }
    rpc_free(link);
    return status;
}
