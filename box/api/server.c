/* The API's server: RPC connections, and the Unix socket through which later commands join. */
#include "box/api/owner.h"
#include "box/api/process_table.h"
#include "sdk/core/file.h"
#include "sdk/net/listener.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/queue.h>
#include <sys/socket.h>

#define MAX_GUESTS 256
#define HANDSHAKE_MS 10000
#define SWEEP_MS 60000
#define PROCESS_PATIENCE_MS 600000
#define QUIET_LINGER_MS 1000
#define RETRY_MS 1000
#define DRAIN_STEP_MS 20
#define LAST_ANSWERS_MS 500

/* A connection to the Unix socket. */
typedef struct guest {
    api_server *server;
    int fd;
    pthread_t thread;
    bool finished; /* Under the server's mutex. */
    LIST_ENTRY(guest) next;
} guest;

struct api_server {
    api_service service;
    char authorization[sizeof "Bearer " + OWNER_TOKEN_SIZE];
    cubby_buffer address;
    bool opened_with_socket;
    cubby_cancel *closed;
    cubby_cancel *deserted;
    atomic_int calls;

    /* The accepting thread's own. */
    pthread_t acceptor;
    int listen_fd;
    LIST_HEAD(, guest) guests;
    size_t guest_count;
    websocket_loop *loop; /* Made for the first guest: most owners never have one. */

    pthread_mutex_t mutex;
    pthread_cond_t left;
    size_t clients;
    size_t leaving; /* Those of them that have said so. */
    bool lives_for_clients;
    bool closing;
};

const api_service *api_server_service(const api_server *server) {
    return &server->service;
}

static bool client_enter(api_server *server) {
    CUBBY_LOCK(&server->mutex);
    server->clients += !server->closing;
    return !server->closing;
}

static void client_leave(api_server *server, bool said_so) {
    CUBBY_LOCK(&server->mutex);
    server->clients--;
    server->leaving -= said_so;
    pthread_cond_broadcast(&server->left);
}

typedef struct answer {
    rpc_request *request;
    cubby_wait wait;
} answer;

static int send_item(void *user, const cubby_value *item, cubby_error *error) {
    const answer *answer = user;
    CUBBY_AUTO_VALUE cubby_value *wrapped = CUBBY_OBJECT_OF({"item", cubby_value_ref(item)});
    return rpc_request_send(answer->request, wrapped, answer->wait, error);
}

/* Gives 1 if the box is another replica's, which has then served the request. */
static int pass_on(const api_terms *terms, const api_action *action, rpc_request *request,
                   cubby_value **reply, cubby_error *error) {
    const cubby_value *data = rpc_request_data(request);
    const char *id = action->traits & ACTION_ON_BOX ? cubby_get_string(data, "box", NULL) : NULL;
    box_key key = {0};
    if (action->run == action_open) {
        key = (box_key){cubby_get_string(data, "door", ""), cubby_get_string(data, "tenant", ""),
                        cubby_get_string(data, "name", NULL)};
    }
    bool allowed = !terms->only_door || !key.door || strcmp(terms->only_door, key.door) == 0;
    return terms->others.user && allowed && (id || key.name)
               ? terms->others.forward(terms->others.user, id, key, request,
                                       action->traits & ACTION_STREAMS, reply, error)
               : 0;
}

static int run_request(const api_caller *caller, rpc_request *request, cubby_value **reply,
                       cubby_error *error) {
    const api_action *action = NULL;
    CUBBY_TRY(api_action_find(rpc_request_action(request), &action, error));
    int passed = pass_on(&caller->terms, action, request, reply, error);
    if (passed != 0) {
        return passed < 0 ? passed : 0;
    }
    int64_t timeout_ms = cubby_get_int(rpc_request_context(request), "timeout_ms", -1);
    answer answer = {request, {CUBBY_NEVER, rpc_request_cancel(request)}};
    if (timeout_ms >= 0 && timeout_ms < INT_MAX) {
        answer.wait = cubby_wait_within(answer.wait, timeout_ms);
    }
    api_request asked = {caller, rpc_request_data(request), answer.wait, send_item, &answer};
    if (!(action->traits & ACTION_STREAMS)) {
        return api_run(action, asked, reply, error);
    }
    rpc_request_stream(request);
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    CUBBY_TRY(api_run(action, asked, &result, error));
    CUBBY_AUTO_VALUE cubby_value *last = CUBBY_OBJECT_OF({"reply", CUBBY_MOVE(result)});
    return rpc_request_send(request, last, answer.wait, error);
}

typedef struct connection {
    api_server *server;
    api_caller caller;
    bool leaving; /* Under the server's mutex. */
} connection;

static bool is_last_to_leave(connection *connection) {
    api_server *server = connection->server;
    CUBBY_LOCK(&server->mutex);
    server->leaving += !connection->leaving;
    connection->leaving = true;
    bool last = server->lives_for_clients && server->leaving == server->clients;
    server->closing |= last;
    return last;
}

static cubby_value *serve_leave(connection *connection) {
    bool last = is_last_to_leave(connection);
    if (last) {
        cubby_cancel_set(connection->server->deserted);
    }
    return CUBBY_OBJECT_OF({"last", cubby_bool(last)});
}

static int serve_request(void *user, rpc_request *request, cubby_value **reply,
                         cubby_error *error) {
    connection *connection = user;
    if (strcmp(rpc_request_action(request), OWNER_LEAVE) == 0) {
        *reply = serve_leave(connection);
        return 0;
    }
    atomic_fetch_add(&connection->server->calls, 1);
    int result = run_request(&connection->caller, request, reply, error);
    atomic_fetch_sub(&connection->server->calls, 1);
    return result;
}

static void await_any(cubby_cancel *first, cubby_cancel *second, cubby_cancel *third) {
    struct pollfd fds[] = {{cubby_cancel_fd(first), POLLIN},
                           {cubby_cancel_fd(second), POLLIN},
                           {cubby_cancel_fd(third), POLLIN}};

    /* The timeout is for a flag that could get no descriptor. */
    while (!cubby_cancel_is_set(first) && !cubby_cancel_is_set(second) &&
           !cubby_cancel_is_set(third)) {
        (void)poll(fds, CUBBY_COUNT(fds), HANDSHAKE_MS);
    }
}

/* For a client that has entered. */
static void serve_take(api_server *server, websocket *socket, const api_terms *terms,
                       cubby_cancel *stop) {
    connection connection = {server, {&server->service, *terms, upload_table_new()}};
    rpc_options options = {.handler = serve_request,
                           .user = &connection,
                           .max_requests = terms->max_calls,
                           .carry_codes = true};
    rpc *link = NULL;
    if (!connection.caller.uploads) {
        websocket_free(socket);
    } else if (rpc_open_take(socket, &options, &link, NULL) == 0) {
        await_any(rpc_ended(link), server->closed, stop);
        (void)rpc_drain(link, cubby_wait_for(LAST_ANSWERS_MS), NULL);
        rpc_free(link);
    }
    upload_table_free(connection.caller.uploads);
    client_leave(server, connection.leaving);
}

void api_server_serve_take(api_server *server, websocket *socket, const api_terms *terms,
                           cubby_cancel *stop) {
    if (!client_enter(server)) {
        websocket_free(socket);
        return;
    }
    serve_take(server, socket, terms, stop);
}

/* With no token, it is whoever could have read one. */
static bool is_trusted(const api_server *server, int fd, const cubby_value *head) {
    if (server->authorization[0]) {
        return token_matches(cubby_as_text(cubby_get_path(head, "headers.authorization")),
                             server->authorization);
    }
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}

static int admit_take(api_server *server, int taken_fd, websocket **socket) {
    CUBBY_AUTO_CLOSE int fd = taken_fd;
    cubby_wait wait = cubby_wait_within((cubby_wait){CUBBY_NEVER, server->closed}, HANDSHAKE_MS);
    CUBBY_AUTO_VALUE cubby_value *head = NULL;
    CUBBY_TRY(request_peek(fd, wait, &head, NULL));
    if (!is_trusted(server, fd, head)) {
        request_refuse(fd, 401, "the token is in " OWNER_TOKEN ", beside this socket");
        return CUBBY_DENIED;
    }
    websocket_options options = {.subprotocol = RPC_SUBPROTOCOL};
    return websocket_adopt_take(server->loop, cubby_fd_move(&fd), &options, wait, socket, NULL);
}

static void *serve_guest(void *user) {
    guest *guest = user;
    api_server *server = guest->server;
    websocket *socket = NULL;
    if (admit_take(server, guest->fd, &socket) == 0) {
        serve_take(server, socket, &(api_terms){.is_local = true}, NULL);
    } else {
        client_leave(server, false);
    }
    CUBBY_LOCK(&server->mutex);
    guest->finished = true;
    return NULL;
}

static bool guest_finished(const guest *guest) {
    CUBBY_LOCK(&guest->server->mutex);
    return guest->finished;
}

static void reap_guests(api_server *server, bool all) {
    for (guest *next = LIST_FIRST(&server->guests); next;) {
        guest *guest = next;
        next = LIST_NEXT(guest, next);
        if (all || guest_finished(guest)) {
            pthread_join(guest->thread, NULL);
            LIST_REMOVE(guest, next);
            server->guest_count--;
            free(guest);
        }
    }
}

/* A connection that is dropped here tries again, and may then become the owner. */
static void welcome_take(api_server *server, int taken_fd) {
    CUBBY_AUTO_CLOSE int fd = taken_fd;
    if (server->guest_count >= MAX_GUESTS) {
        request_refuse(fd, 503, "too many commands use this state folder at once");
        return;
    }
    CUBBY_AUTO_FREE guest *guest = calloc(1, sizeof *guest);
    if (!guest || (!server->loop && websocket_loop_new(&server->loop, NULL) < 0) ||
        !client_enter(server)) {
        return;
    }
    guest->server = server;
    guest->fd = fd;
    if (pthread_create(&guest->thread, NULL, serve_guest, guest) != 0) {
        client_leave(server, false);
        return;
    }
    cubby_fd_move(&fd);
    LIST_INSERT_HEAD(&server->guests, guest, next);
    server->guest_count++;
    guest = NULL;
}

/* The token lasts only as long as this process, so it is not synced. A disk with no free byte still
 * takes an empty file and a socket, and then the operator needs them most. */
static int write_token(api_server *server, cubby_error *error) {
    char token[OWNER_TOKEN_SIZE];
    cubby_random_hex(token, sizeof token);
    (void)snprintf(server->authorization, sizeof server->authorization, "Bearer %s", token);
    int state_fd = engine_state_fd(server->service.engine);
    unlinkat(state_fd, OWNER_TOKEN, 0);
    CUBBY_AUTO_CLOSE int fd =
        openat(state_fd, OWNER_TOKEN, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) {
        return cubby_fail_errno(error, "cannot write " OWNER_TOKEN " in the state folder");
    }
    if (fd_write_all(fd, cubby_text_of(token), cubby_wait_forever(), OWNER_TOKEN, NULL) < 0) {
        server->authorization[0] = '\0';
    }
    return 0;
}

static int socket_offer(api_server *server, cubby_error *error) {
    CUBBY_TRY(write_token(server, error));
    return listener_open(server->address.data, &server->listen_fd, error);
}

static void *accept_guests(void *user) {
    api_server *server = user;
    cubby_wait open = {CUBBY_NEVER, server->closed};
    for (bool warned = false; !cubby_cancel_is_set(server->closed);) {
        int fd = -1;
        int result =
            server->listen_fd < 0
                ? CUBBY_UNAVAILABLE
                : listener_accept(server->listen_fd, cubby_wait_within(open, SWEEP_MS), &fd, NULL);
        reap_guests(server, false);
        process_table_sweep(server->service.processes, cubby_now_ms() - PROCESS_PATIENCE_MS);
        cubby_error error;
        if (result == 0) {
            welcome_take(server, fd);
        } else if (result != CUBBY_TIMED_OUT &&
                   cubby_wait_sleep(open, RETRY_MS, "a connection", NULL) == 0 &&
                   server->listen_fd < 0 && socket_offer(server, &error) < 0 && !warned) {
            cubby_log(CUBBY_LOG_WARNING, "no other command can use this state folder for now: %s",
                      error.message);
            warned = true;
        }
    }
    reap_guests(server, true);
    return NULL;
}

static void server_clear(api_server **slot) {
    api_server *server = CUBBY_MOVE(*slot);
    if (!server) {
        return;
    }
    unlinkat(engine_state_fd(server->service.engine), OWNER_SOCKET, 0);
    unlinkat(engine_state_fd(server->service.engine), OWNER_TOKEN, 0);
    cubby_fd_clear(&server->listen_fd);
    if (server->loop) {
        websocket_loop_free(server->loop);
    }
    process_table_free(server->service.processes);
    cubby_cancel_free(server->closed);
    cubby_cancel_free(server->deserted);
    cubby_buffer_clear(&server->address);
    pthread_cond_destroy(&server->left);
    pthread_mutex_destroy(&server->mutex);
    free(server);
}

int api_server_open(engine *engine, const char *state_dir, api_server **opened,
                    cubby_error *error) {
    CUBBY_CLEANUP(server_clear) api_server *server = calloc(1, sizeof *server);
    if (!server) {
        return cubby_fail_memory(error);
    }
    *server = (api_server){.service = {engine, process_table_new()},
                           .address = cubby_buffer_init((size_t)2 * PATH_MAX),
                           .closed = cubby_cancel_new(NULL),
                           .deserted = cubby_cancel_new(NULL),
                           .listen_fd = -1};
    pthread_mutex_init(&server->mutex, NULL);
    pthread_cond_init(&server->left, NULL);
    cubby_random_hex(server->service.instance, sizeof server->service.instance);
    cubby_buffer_printf(&server->address, "unix:%s/" OWNER_SOCKET, state_dir);
    if (!server->service.processes || !server->closed || !server->deserted ||
        server->address.failure) {
        return cubby_fail_memory(error);
    }
    server->opened_with_socket = socket_offer(server, NULL) == 0;
    errno = pthread_create(&server->acceptor, NULL, accept_guests, server);
    if (errno != 0) {
        return cubby_fail_errno(error, "cannot start a thread");
    }
    *opened = CUBBY_MOVE(server);
    return 0;
}

cubby_cancel *api_server_live_for_clients(api_server *server) {
    if (!server->opened_with_socket) {
        return NULL;
    }
    /* Never closed: the lock goes with this process. */
    int fd = openat(engine_state_fd(server->service.engine), OWNER_TOKEN, O_RDONLY | O_CLOEXEC);
    bool locked = fd >= 0 && flock(fd, LOCK_EX) == 0;
    CUBBY_LOCK(&server->mutex);
    server->lives_for_clients = locked;
    return server->deserted;
}

void api_server_drain(api_server *server, cubby_wait wait) {
    /* A process that has just ended still counts, so that its caller can fetch the status. */
    while (atomic_load(&server->calls) > 0 ||
           process_table_active(server->service.processes, cubby_now_ms() - LAST_ANSWERS_MS)) {
        if (cubby_wait_sleep(wait, DRAIN_STEP_MS, "calls", NULL) < 0) {
            break;
        }
    }
    cubby_cancel_set(server->closed);
}

/* Gives whether the last client has left, and if so lets no other in. */
static bool await_last_client(api_server *server, cubby_wait wait) {
    CUBBY_LOCK(&server->mutex);
    while (server->clients > 0) {
        if (cubby_wait_cond(wait, &server->left, &server->mutex, "clients", NULL) < 0) {
            return false;
        }
    }
    server->closing = true;
    return true;
}

void api_server_close(api_server *server, cubby_wait wait) {
    if (!server) {
        return;
    }
    if (!await_last_client(server, cubby_wait_within(wait, QUIET_LINGER_MS)) &&
        cubby_wait_check(wait, "clients", NULL) == 0) {
        cubby_log(CUBBY_LOG_INFO, "waiting for the other commands that use this state folder");
        await_last_client(server, wait);
    }
    cubby_cancel_set(server->closed);
    pthread_join(server->acceptor, NULL);
    await_last_client(server, cubby_wait_forever());
    server_clear(&server);
}
