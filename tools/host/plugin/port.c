/* One thread accepts. Each connection has a thread that checks its token and then owns it. */
#include "tools/host/plugin/port.h"

#include "sdk/core/file.h"
#include "sdk/net/listener.h"
#include "sdk/runner/manifest.h"
#include "tools/host/plugin/load.h"
#include "tools/host/store/claim.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>

#define MAX_CONNECTIONS 32
#define HANDSHAKE_TIMEOUT_MS 10000
#define REGISTER_TIMEOUT_MS 30000
#define ACCEPT_RETRY_MS 100

struct connection {
    port *port;
    pthread_t thread;
    int fd;
    enum {
        SLOT_FREE,
        SLOT_LIVE,
        SLOT_ENDING,
        SLOT_FINISHED
    } state;
    rpc *rpc;              /* Once registered. */
    cubby_value *manifest; /* The same. */
    uint64_t serial;       /* Of its registration; 0 before. */
    size_t users;
};

struct port {
    const host_options *options;
    rpc_handler *handler;
    void *user;
    const char *token;
    cubby_buffer address;
    int listen_fd;
    websocket_loop *loop;
    cubby_cancel *closing;
    pthread_t acceptor;
    bool accepting;

    /* For a loaded plugin. */
    const cubby_plugin_abi *entry;
    cubby_plugin *plugin;
    cubby_value *manifest;
    char own_token[65];
    char socket_name[CUBBY_UUID_SIZE];
    int sockets_fd, claim_fd;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t registrations;
    connection connections[MAX_CONNECTIONS];
};

/* A plugin that dialled in describes itself in LangBot's manifests. */
static cubby_value *manifest_from_container(const cubby_value *container) {
    const cubby_value *metadata = cubby_get_path(container, "manifest.manifest.metadata");
    const cubby_value *components = cubby_get(container, "components");
    const cubby_value *runner = NULL;
    for (size_t i = 0; !runner && i < cubby_count(components); i++) {
        const cubby_value *component = cubby_get_path(cubby_at(components, i), "manifest.manifest");
        if (cubby_text_equals(cubby_get_text(component, "kind"), "Runner")) {
            runner = cubby_get(component, "spec");
        }
    }
    return CUBBY_OBJECT_OF({"author", cubby_value_ref(cubby_get(metadata, "author"))},
                           {"name", cubby_value_ref(cubby_get(metadata, "name"))},
                           {"runner", cubby_value_ref(runner)});
}

static int serve_request(void *user, rpc_request *request, cubby_value **reply,
                         cubby_error *error) {
    connection *connection = user;
    port *port = connection->port;
    if (strcmp(rpc_request_action(request), "register_plugin") != 0) {
        return port->handler(port->user, request, reply, error);
    }
    CUBBY_LOCK(&port->lock);
    if (connection->manifest) {
        return cubby_fail(error, CUBBY_EXISTS, "this connection has registered already");
    }
    const cubby_value *container = cubby_get(rpc_request_data(request), "plugin_container");
    connection->manifest =
        port->manifest ? cubby_value_ref(port->manifest) : manifest_from_container(container);
    connection->rpc = rpc_request_link(request);
    connection->serial = ++port->registrations;
    pthread_cond_broadcast(&port->changed);
    return 0;
}

static int check_request(const port *port, int fd, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *head = NULL;
    CUBBY_TRY(request_peek(fd, wait, &head, error));
    const cubby_value *headers = cubby_get(head, "headers");
    cubby_text token = cubby_get_text(headers, "authorization");
    size_t scheme = strlen("Bearer ");
    token = cubby_text_starts_with(token, "Bearer ")
                ? (cubby_text){token.data + scheme, token.size - scheme}
                : cubby_get_text(headers, "x-langbot-plugin-debug-key");
    if (!token_matches(token, port->token)) {
        request_refuse(fd, 401, "The token is missing or wrong.");
        return cubby_fail(error, CUBBY_DENIED, "its token is missing or wrong");
    }
    return 0;
}

static int open_link(connection *connection, rpc **link, cubby_error *error) {
    port *port = connection->port;
    CUBBY_AUTO_CLOSE int fd = connection->fd;
    cubby_wait wait =
        cubby_wait_within((cubby_wait){CUBBY_NEVER, port->closing}, HANDSHAKE_TIMEOUT_MS);
    CUBBY_TRY(check_request(port, fd, wait, error));
    websocket_options upgrade = {.subprotocol = port->options->json ? NULL : RPC_SUBPROTOCOL};
    websocket *socket = NULL;
    CUBBY_TRY(websocket_adopt_take(port->loop, cubby_fd_move(&fd), &upgrade, wait, &socket, error));
    rpc_options serving = {.handler = serve_request, .user = connection};
    return rpc_open_take(socket, &serving, link, error);
}

/* Blocks until the link has ended or the port closes, and then until no run uses it. */
static void outlive_link(connection *connection, rpc *link) {
    port *port = connection->port;
    cubby_wait_fd((cubby_wait){CUBBY_NEVER, port->closing}, cubby_cancel_fd(rpc_ended(link)),
                  POLLIN, "the plugin", NULL);
    rpc_close(link);
    CUBBY_LOCK(&port->lock);
    connection->state = SLOT_ENDING;
    while (connection->users > 0) {
        pthread_cond_wait(&port->changed, &port->lock);
    }
}

static void *own_connection(void *user) {
    connection *connection = user;
    port *port = connection->port;
    rpc *link = NULL;
    cubby_error error;
    if (open_link(connection, &link, &error) == 0) {
        outlive_link(connection, link);
        rpc_free(link);
    } else if (error.code != CUBBY_CANCELLED) {
        cubby_log(CUBBY_LOG_WARNING, "refused a plugin's connection: %s", error.message);
    }
    CUBBY_LOCK(&port->lock);
    cubby_value_clear(&connection->manifest);
    connection->state = SLOT_FINISHED;
    return NULL;
}

static bool start_connection(port *port, int fd) {
    CUBBY_LOCK(&port->lock);
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        connection *slot = &port->connections[i];
        if (slot->state == SLOT_FINISHED) {
            pthread_join(slot->thread, NULL);
            slot->state = SLOT_FREE;
        }
        if (slot->state == SLOT_FREE) {
            *slot = (connection){.port = port, .fd = fd, .state = SLOT_LIVE};
            if (pthread_create(&slot->thread, NULL, own_connection, slot) != 0) {
                slot->state = SLOT_FREE;
            }
            return slot->state == SLOT_LIVE;
        }
    }
    return false;
}

static void *accept_connections(void *user) {
    port *port = user;
    cubby_wait wait = {CUBBY_NEVER, port->closing};
    while (!cubby_cancel_is_set(port->closing)) {
        int fd = -1;
        if (listener_accept(port->listen_fd, wait, &fd, NULL) < 0) {
            cubby_wait_sleep(wait, ACCEPT_RETRY_MS, "a connection", NULL);
        } else if (!start_connection(port, fd)) {
            request_refuse(fd, 503, "Too many connections.");
            close(fd);
        }
    }
    return NULL;
}

static void remove_socket(void *user, const char *name) {
    unlinkat(((port *)user)->sockets_fd, name, 0);
}

/* A loaded plugin dials a socket in the host's own folder, by a path that is always short. */
static int prepare_loaded(port *port, int folder_fd, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer path = cubby_buffer_init(PATH_MAX);
    CUBBY_TRY(plugin_find(port->options->plugin, &path, error));
    CUBBY_TRY(plugin_load(path.data, &port->entry, error));
    if (manifest_parse(cubby_text_of(port->entry->manifest), &port->manifest, error) < 0) {
        return cubby_error_prefix(error, "%s", path.data);
    }
    CUBBY_TRY(folder_open_made(folder_fd, "sockets", 0700, &port->sockets_fd, error));
    claim_sweep(folder_fd, port->sockets_fd, remove_socket, port);
    cubby_random_uuid(port->socket_name);
    CUBBY_TRY(claim_take(folder_fd, port->socket_name, &port->claim_fd, error));
    cubby_random_hex(port->own_token, sizeof port->own_token);
    port->token = port->own_token;
    cubby_buffer_printf(&port->address, "unix:/proc/self/fd/%d/%s", port->sockets_fd,
                        port->socket_name);
    CUBBY_TRY(cubby_buffer_check(&port->address, "the plugin's address", error));
    return listener_open(port->address.data, &port->listen_fd, error);
}

static int prepare_listening(port *port, cubby_error *error) {
    const char *address = port->options->listen;
    bool tcp = !cubby_text_starts_with(cubby_text_of(address), "unix:");
    port->token = port->options->token;
    if (!port->token || !port->token[0]) {
        return cubby_fail(error, CUBBY_INVALID, "listening for a plugin needs a token");
    }
    CUBBY_TRY(listener_open(address, &port->listen_fd, error));
    if (tcp) {
        cubby_buffer_append_string(&port->address, "ws://");
        CUBBY_TRY(listener_address(port->listen_fd, &port->address, error));
    }
    cubby_buffer_append_string(&port->address, tcp ? "/" : address);
    return cubby_buffer_check(&port->address, "the plugin's address", error);
}

static int start_port(port *port, int folder_fd, cubby_error *error) {
    if (!(port->closing = cubby_cancel_new(NULL))) {
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(port->options->listen ? prepare_listening(port, error)
                                    : prepare_loaded(port, folder_fd, error));
    CUBBY_TRY(websocket_loop_new(&port->loop, error));
    if ((errno = pthread_create(&port->acceptor, NULL, accept_connections, port)) != 0) {
        return cubby_fail_errno(error, "cannot start the host's listener");
    }
    port->accepting = true;
    if (port->entry) {
        cubby_plugin_options start = {sizeof start, CUBBY_PLUGIN_RECONNECT, port->address.data,
                                      port->token};
        char message[sizeof error->message] = "";
        if (!(port->plugin = port->entry->start(&start, message, sizeof message))) {
            return cubby_fail(error, CUBBY_UNAVAILABLE, "the plugin did not start: %s", message);
        }
    }
    return 0;
}

int port_open(const host_options *options, int folder_fd, rpc_handler *handler, void *user,
              port **opened, cubby_error *error) {
    port *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (port){.options = options,
                   .handler = handler,
                   .user = user,
                   .address = cubby_buffer_init(PATH_MAX),
                   .listen_fd = -1,
                   .sockets_fd = -1,
                   .claim_fd = -1,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .changed = PTHREAD_COND_INITIALIZER};
    int code = start_port(made, folder_fd, error);
    if (code < 0) {
        port_close(made);
        return code;
    }
    *opened = made;
    return 0;
}

static bool has_thread(connection *connection, port *port) {
    CUBBY_LOCK(&port->lock);
    return connection->state != SLOT_FREE;
}

void port_close(port *port) {
    if (!port) {
        return;
    }
    cubby_error error;
    if (port->plugin && plugin_end(port->entry, port->plugin, cubby_wait_for(0), &error) < 0) {
        cubby_log(CUBBY_LOG_WARNING, "%s", error.message);
    }
    if (port->accepting) {
        cubby_cancel_set(port->closing);
        pthread_join(port->acceptor, NULL);
    }
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        if (has_thread(&port->connections[i], port)) {
            pthread_join(port->connections[i].thread, NULL);
        }
    }
    if (port->loop) {
        websocket_loop_free(port->loop);
    }
    if (port->listen_fd >= 0 &&
        cubby_text_starts_with(cubby_buffer_text(&port->address), "unix:")) {
        unlink(port->address.data + strlen("unix:"));
    }
    cubby_fd_clear(&port->listen_fd);
    cubby_fd_clear(&port->sockets_fd);
    cubby_fd_clear(&port->claim_fd);
    cubby_buffer_clear(&port->address);
    cubby_value_free(port->manifest);
    cubby_cancel_free(port->closing);
    free(port);
}

const char *port_address(const port *port) {
    return port->address.data;
}

static connection *newest_registered(port *port) {
    connection *newest = NULL;
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        connection *next = &port->connections[i];
        if (next->state == SLOT_LIVE && next->serial > (newest ? newest->serial : 0) &&
            !cubby_cancel_is_set(rpc_ended(next->rpc))) {
            newest = next;
        }
    }
    return newest;
}

int port_acquire(port *port, cubby_wait wait, plugin_link *link, cubby_error *error) {
    if (port->entry) {
        wait = cubby_wait_within(wait, REGISTER_TIMEOUT_MS);
    }
    CUBBY_LOCK(&port->lock);
    connection *found;
    while (!(found = newest_registered(port))) {
        CUBBY_TRY(
            cubby_wait_cond(wait, &port->changed, &port->lock, "the plugin's connection", error));
    }
    found->users++;
    *link = (plugin_link){found, found->rpc, found->manifest};
    return 0;
}

void port_release(plugin_link *link) {
    if (link->connection) {
        port *port = link->connection->port;
        CUBBY_LOCK(&port->lock);
        link->connection->users--;
        pthread_cond_broadcast(&port->changed);
    }
    *link = (plugin_link){0};
}
