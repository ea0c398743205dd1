/* One connection of a plugin to its host. */
#ifndef SDK_RUNNER_CONNECTION_H
#define SDK_RUNNER_CONNECTION_H

#include "sdk/net/websocket.h"

#include <cubby/plugin.h>

typedef struct connection_settings {
    cubby_value *manifest;
    cubby_runner *runner;
    char *address;
    char *token;
    uint32_t flags;
    cubby_cancel *stop;
} connection_settings;

typedef struct plugin_connection plugin_connection;

/* NULL without memory. `settings` is borrowed until the connection is freed. */
plugin_connection *plugin_connection_new(const connection_settings *settings);

/* Connects, registers and serves until the connection ends or `stop` is set, and fails with the
 * reason. Its runs are then cancelled. Sets `registered` if the host took the plugin. */
int plugin_connection_run(plugin_connection *state, websocket_loop *loop, bool *registered,
                          cubby_error *error);

/* Waits for its runs to return, and frees it. If the wait ends first, the connection stays, and
 * this gives false and adds the ids of those runs to the array `stuck`. */
bool plugin_connection_free(plugin_connection *state, cubby_wait wait, cubby_value *stuck);

#endif
