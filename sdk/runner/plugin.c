/* A running instance of a plugin: one thread that keeps it connected. */
#include "sdk/runner/connection.h"
#include "sdk/runner/manifest.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define FIRST_PAUSE_MS 100
#define MAX_PAUSE_MS 15000
#define STEADY_CONNECTION_MS 5000 /* One that lasted this long starts the back-off afresh. */
#define RETURN_MS 5000
#define MAX_CONNECTIONS 32

struct cubby_plugin {
    connection_settings settings;
    pthread_t thread;
    cubby_error ending;
    atomic_int references; /* One for `wait`, one for `stop`, and one if runs are left behind. */

    /* The thread's own. An ended connection stays until its runs have returned. */
    websocket_loop *loop;
    plugin_connection *connections[MAX_CONNECTIONS];
    size_t connection_count;
};

/* Up to a quarter more, so that many plugins do not all come back at once. */
static int64_t pause_spread(int64_t pause_ms) {
    char digits[3];
    cubby_random_hex(digits, sizeof digits);
    return pause_ms + pause_ms * strtol(digits, NULL, 16) / 1024;
}

/* Waits for the runs of the last connection. Fails, naming them, if any connection's are still
 * going. */
static int connections_free(cubby_plugin *plugin, int64_t wait_ms, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *stuck = cubby_array();
    for (size_t i = plugin->connection_count; i-- > 0; wait_ms = 0) {
        if (plugin_connection_free(plugin->connections[i], cubby_wait_for(wait_ms), stuck)) {
            plugin->connections[i] = plugin->connections[--plugin->connection_count];
        }
    }
    if (plugin->connection_count == 0) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *ids = cubby_json_string(stuck);
    return cubby_fail(error, CUBBY_TIMED_OUT,
                      "%s has runs that did not return within %d s of being cancelled, and are "
                      "left behind: %s",
                      cubby_get_string(plugin->settings.manifest, "name", ""), RETURN_MS / 1000,
                      cubby_as_text(ids).data);
}

static int connection_run(cubby_plugin *plugin, bool *registered, cubby_error *error) {
    plugin_connection *connection = plugin_connection_new(&plugin->settings);
    if (!connection) {
        return cubby_fail_memory(error);
    }
    plugin->connections[plugin->connection_count++] = connection;
    return plugin_connection_run(connection, plugin->loop, registered, error);
}

static void connections_run(cubby_plugin *plugin, cubby_error *error) {
    const connection_settings *settings = &plugin->settings;
    bool ever_registered = false;
    for (int64_t pause_ms = FIRST_PAUSE_MS;;) {
        int64_t began_ms = cubby_now_ms();
        bool registered = false;
        int status = connection_run(plugin, &registered, error);
        ever_registered |= registered;
        bool steady = registered && cubby_now_ms() - began_ms >= STEADY_CONNECTION_MS;
        cubby_error left;
        bool any_left = connections_free(plugin, RETURN_MS, &left) < 0;

        /* Trying again mends neither a bad address nor a token that was never right. */
        if (!(settings->flags & CUBBY_PLUGIN_RECONNECT) || cubby_cancel_is_set(settings->stop) ||
            status == CUBBY_INVALID || (status == CUBBY_DENIED && !ever_registered) ||
            plugin->connection_count == MAX_CONNECTIONS) {
            return;
        }
        if (any_left && registered) {
            cubby_log(CUBBY_LOG_WARNING, "%s", left.message);
        }
        if (steady) {
            pause_ms = FIRST_PAUSE_MS;
        }
        int64_t spread_ms = pause_spread(pause_ms);
        cubby_log(CUBBY_LOG_WARNING, "%s; trying again in %.1f s", error->message,
                  (double)spread_ms / 1000);
        if (cubby_wait_sleep((cubby_wait){CUBBY_NEVER, settings->stop}, spread_ms, "the host",
                             error) < 0) {
            return;
        }
        pause_ms = pause_ms * 2 < MAX_PAUSE_MS ? pause_ms * 2 : MAX_PAUSE_MS;
    }
}

static void *plugin_main(void *argument) {
    cubby_plugin *plugin = argument;
    if (websocket_loop_new(&plugin->loop, &plugin->ending) == 0) {
        connections_run(plugin, &plugin->ending);
    }
    if (cubby_cancel_is_set(plugin->settings.stop)) {
        plugin->ending = (cubby_error){0};
    }
    if (connections_free(plugin, 0, &plugin->ending) < 0) {
        atomic_fetch_add(&plugin->references, 1);
    } else {
        websocket_loop_free(plugin->loop);
    }
    return NULL;
}

static void plugin_free(cubby_plugin *plugin) {
    if (plugin) {
        cubby_value_free(plugin->settings.manifest);
        cubby_cancel_free(plugin->settings.stop);
        free(plugin->settings.address);
        free(plugin->settings.token);
        free(plugin);
    }
}

static void plugin_release(cubby_plugin *plugin) {
    if (atomic_fetch_sub(&plugin->references, 1) == 1) {
        plugin_free(plugin);
    }
}

static int plugin_begin(cubby_plugin *plugin, const char *manifest, cubby_runner *runner,
                        const cubby_plugin_options *options, cubby_error *error) {
    if (!options || options->size < offsetof(cubby_plugin_options, token) + sizeof options->token ||
        !options->address) {
        return cubby_fail(error, CUBBY_INVALID, "the plugin's options need a size and an address");
    }
    connection_settings *settings = &plugin->settings;
    *settings = (connection_settings){.runner = runner,
                                      .address = strdup(options->address),
                                      .token = strdup(options->token ?: ""),
                                      .flags = options->flags,
                                      .stop = cubby_cancel_new(NULL)};
    if (!settings->address || !settings->token || !settings->stop) {
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(manifest_parse(cubby_text_of(manifest), &settings->manifest, error));
    atomic_init(&plugin->references, 2);
    errno = pthread_create(&plugin->thread, NULL, plugin_main, plugin);
    return errno ? cubby_fail_errno(error, "cannot start the plugin's thread") : 0;
}

static void message_give(const cubby_error *error, char *message, size_t size) {
    if (message && size > 0) {
        cubby_text kept = cubby_text_head_bytes(cubby_text_of(error->message), size - 1);
        snprintf(message, size, "%.*s", (int)kept.size, kept.data);
    }
}

cubby_plugin *cubby_plugin_start(const char *manifest, cubby_runner *runner,
                                 const cubby_plugin_options *options, char *message, size_t size) {
    cubby_error error;
    cubby_plugin *plugin = calloc(1, sizeof *plugin);
    if ((plugin ? plugin_begin(plugin, manifest, runner, options, &error)
                : cubby_fail_memory(&error)) < 0) {
        message_give(&error, message, size);
        plugin_free(plugin);
        return NULL;
    }
    return plugin;
}

int cubby_plugin_wait(cubby_plugin *plugin, char *message, size_t size) {
    pthread_join(plugin->thread, NULL);
    int status = plugin->ending.code;
    message_give(&plugin->ending, message, size);
    plugin_release(plugin);
    return status;
}

void cubby_plugin_stop(cubby_plugin *plugin) {
    cubby_cancel_set(plugin->settings.stop);
    plugin_release(plugin);
}
