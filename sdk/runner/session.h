/* One connection of a plugin to its host. */
#ifndef SDK_RUNNER_SESSION_H
#define SDK_RUNNER_SESSION_H

#include "sdk/net/websocket.h"

#include <cubby/plugin.h>

typedef struct session_settings {
    cubby_value *manifest;
    cubby_runner *runner;
    char *address;
    char *token;
    uint32_t flags;
    cubby_cancel *stop;
} session_settings;

/* Connects, registers and serves until the connection ends or `stop` is set, and fails with the
 * reason. Sets `registered` if the host took the plugin. */
int plugin_session_run(const session_settings *settings, websocket_loop *loop, bool *registered,
                       cubby_error *error);

#endif
