/* Where plugins connect: the listener, the plugin that was loaded to dial it, and their
 * connections. Any thread. */
#ifndef TOOLS_HOST_PLUGIN_PORT_H
#define TOOLS_HOST_PLUGIN_PORT_H

#include "sdk/net/rpc.h"
#include "tools/host/host.h"

typedef struct port port;
typedef struct connection connection;

/* A registered plugin's connection. */
typedef struct plugin_link {
    connection *connection;
    rpc *rpc;
    const cubby_value *manifest; /* {author, name, runner: {capabilities, permissions, config}} */
} plugin_link;

/* `handler` serves every request but `register_plugin`. `folder_fd` is the host's, borrowed. */
int port_open(const host_options *options, int folder_fd, rpc_handler *handler, void *user,
              port **opened, cubby_error *error);

/* Release every link first. Takes NULL. */
void port_close(port *port);

const char *port_address(const port *port);

/* Blocks until a plugin is registered, and keeps the newest one's link valid until released. */
int port_acquire(port *port, cubby_wait wait, plugin_link *link, cubby_error *error);

#define AUTO_LINK CUBBY_CLEANUP(port_release)
void port_release(plugin_link *link);

#endif
