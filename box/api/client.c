/* The client: it runs actions in this process if it owns the state folder, else over RPC. */
#include "box/api/owner.h"
#include "box/engine/state.h"
#include "sdk/core/file.h"

#include <cubby/run.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define CONNECT_MS 10000
#define OWNER_START_MS 60000
#define LEAVE_MS 5000
#define OWNER_EXIT_MS 3000
#define REATTACH_MS 15000
#define FIRST_PAUSE_MS 5
#define LONGEST_PAUSE_MS 500
#define MAX_ADDRESS_BYTES ((size_t)2 * PATH_MAX)

/* The way to the engine. A lost one lives on until the calls on it have noticed. */
typedef struct route {
    atomic_int references;
    rpc *link;          /* NULL where the engine is embedded. */
    int token_fd;       /* Of the owner that the link leads to. */
    client_owner owner; /* If this client started it. */
    engine *engine;
    api_server *server;
    api_caller caller;
    bool leaves_first;
} route;

struct client {
    client_options options;
    pthread_mutex_t mutex;
    websocket_loop *loop;
    route *route;
};

typedef struct call {
    const api_action *action;
    const cubby_value *data;
    client_sink *sink;
    void *user;
    cubby_wait wait;
} call;

static void owner_clear(client_owner *owner, bool is_exiting) {
    if (owner->pid > 0) {
        TEMP_FAILURE_RETRY(waitpid(owner->pid, NULL, is_exiting ? 0 : WNOHANG));
    }
    owner->pid = 0;
    cubby_fd_clear(&owner->tie_fd);
}

/* Gives whether the owner lived only for its clients, and this was the last. */
static bool leave_owner(const route *route) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    return route->token_fd >= 0 && flock(route->token_fd, LOCK_SH | LOCK_NB) < 0 &&
           rpc_ask(route->link, OWNER_LEAVE, NULL, cubby_wait_for(LEAVE_MS), &reply, NULL) == 0 &&
           cubby_get_bool(reply, "last", false);
}

static void route_clear(route **slot) {
    route *route = CUBBY_MOVE(*slot);
    if (!route || atomic_fetch_sub(&route->references, 1) > 1) {
        return;
    }
    bool last = route->link && leave_owner(route);
    rpc_free(route->link);
    if (last) {
        TEMP_FAILURE_RETRY(flock(route->token_fd, LOCK_SH));
    }
    cubby_fd_clear(&route->token_fd);
    owner_clear(&route->owner, last);
    upload_table_free(route->caller.uploads);
    api_server_close(route->server, route->leaves_first ? cubby_wait_for(0) : cubby_wait_forever());
    if (route->engine) {
        engine_close(route->engine);
    }
    free(route);
}

static int dial(client *client, const char *address, const char *token, cubby_wait wait,
                route *route, cubby_error *error) {
    if (!client->loop) {
        CUBBY_TRY(websocket_loop_new(&client->loop, error));
    }
    CUBBY_AUTO_VALUE cubby_value *headers =
        CUBBY_OBJECT_OF({"Authorization", cubby_string_printf("Bearer %s", token)});
    websocket_options options = {
        .subprotocol = RPC_SUBPROTOCOL, .headers = headers, .patient = true};
    websocket *socket = NULL;
    CUBBY_TRY(websocket_connect(client->loop, address, &options, wait, &socket, error));
    return rpc_open_take(socket, &(rpc_options){.carry_codes = true}, &route->link, error);
}

static int dial_service(client *client, cubby_wait wait, route *route, cubby_error *error) {
    cubby_text url = cubby_text_trim(cubby_text_of(client->options.url));
    cubby_text token = cubby_text_trim(cubby_text_skip_bom(cubby_text_of(client->options.token)));
    if (token.size == 0) {
        return cubby_fail(error, CUBBY_DENIED, "the box service wants a token: set CUBBY_TOKEN");
    }
    CUBBY_AUTO_BUFFER cubby_buffer address = cubby_buffer_init(MAX_ADDRESS_BYTES);
    if (!strstr(url.data, "://")) {
        cubby_buffer_append_string(&address, "ws://");
    } else if (cubby_text_starts_with(url, "http")) {
        cubby_buffer_append_string(&address, "ws");
        url = (cubby_text){url.data + strlen("http"), url.size - strlen("http")};
    }
    url.size -= cubby_text_ends_with(url, "/");
    cubby_buffer_append_text(&address, url);
    if (!cubby_text_ends_with(url, API_PATH)) {
        cubby_buffer_append_string(&address, API_PATH);
    }
    CUBBY_TRY(cubby_buffer_check(&address, "the box service's URL", error));
    CUBBY_AUTO_VALUE cubby_value *trimmed = cubby_string_text(token);
    wait = cubby_wait_within(wait, CONNECT_MS);
    int result = dial(client, address.data, cubby_as_text(trimmed).data, wait, route, error);
    if (result == CUBBY_DENIED) {
        return cubby_error_prefix(error, "the box service refused the token in CUBBY_TOKEN");
    }
    return result < 0 ? cubby_error_prefix(error, "cannot reach the box service") : 0;
}

static int dial_owner(client *client, cubby_wait wait, route *route, cubby_error *error) {
    const char *state_dir = client->options.settings->state_dir;
    CUBBY_AUTO_BUFFER cubby_buffer path = cubby_buffer_init(MAX_ADDRESS_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer token = cubby_buffer_init(OWNER_TOKEN_SIZE);
    cubby_buffer_printf(&path, "%s/" OWNER_TOKEN, state_dir);
    cubby_fd_clear(&route->token_fd);
    route->token_fd = open(cubby_buffer_text(&path).data, O_RDONLY | O_CLOEXEC);
    if (route->token_fd < 0) {
        return cubby_fail_errno(error, "cannot read %s", cubby_buffer_text(&path).data);
    }
    CUBBY_TRY(fd_read_all(route->token_fd, &token, wait, OWNER_TOKEN, error));
    cubby_buffer_clear(&path);
    cubby_buffer_printf(&path, "unix:%s/" OWNER_SOCKET, state_dir);
    return dial(client, cubby_buffer_text(&path).data, cubby_buffer_text(&token).data, wait, route,
                error);
}

int client_check_state_user(const char *state_dir, cubby_error *error) {
    struct stat status;
    if (geteuid() != 0 || stat(state_dir, &status) < 0 || status.st_uid == 0) {
        return 0;
    }
    return cubby_fail(error, CUBBY_DENIED,
                      "the state folder %s belongs to uid %u, who could not use what root makes in "
                      "it; run this as that user, or choose another --state",
                      state_dir, status.st_uid);
}

int client_prepare_state(const char *state_dir, cubby_error *error) {
    CUBBY_TRY(client_check_state_user(state_dir, error));
    CUBBY_AUTO_CLOSE int state_fd = -1;
    CUBBY_TRY(folder_open_made(AT_FDCWD, state_dir, 0700, &state_fd, error));
    return state_check_whole(state_fd, state_dir, error);
}

static int embed(const engine_settings *settings, route *route, cubby_error *error) {
    CUBBY_TRY(engine_open(settings, &route->engine, error));
    CUBBY_TRY(api_server_open(route->engine, settings->state_dir, &route->server, error));
    route->caller =
        (api_caller){api_server_service(route->server), {.is_local = true}, upload_table_new()};
    return route->caller.uploads ? 0 : cubby_fail_memory(error);
}

static int pause_longer(cubby_wait wait, int64_t *pause_ms) {
    CUBBY_TRY(cubby_wait_sleep(wait, *pause_ms, "the boxes", NULL));
    *pause_ms = *pause_ms * 2 < LONGEST_PAUSE_MS ? *pause_ms * 2 : LONGEST_PAUSE_MS;
    return 0;
}

void client_await_owner_exit(const char *state_dir) {
    CUBBY_AUTO_CLOSE int fd = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cubby_wait wait = cubby_wait_for(OWNER_EXIT_MS);
    int64_t pause_ms = FIRST_PAUSE_MS;
    while (flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK &&
           pause_longer(wait, &pause_ms) == 0) {
    }
}

/* Where a process of its own cannot be the owner, this one tries. That gives the cause, or works
 * when all that was missing is an inode for the socket. */
static int make_owner(const client_options *options, cubby_wait wait, route *route,
                      cubby_error *error) {
    if (options->start_owner) {
        owner_clear(&route->owner, false);
        int result = options->start_owner(options->settings, wait, &route->owner, error);
        if (result == 0 || result == CUBBY_TIMED_OUT || result == CUBBY_CANCELLED) {
            return result;
        }
        cubby_fd_clear(&route->owner.tie_fd);
        owner_clear(&route->owner, true);
        if (result == CUBBY_BUSY) {
            return result;
        }
    }
    return embed(options->settings, route, error);
}

/* An owner that is just starting or ending holds the folder and does not answer. */
static int own_or_join(client *client, cubby_wait wait, route *route, cubby_error *error) {
    const char *state_dir = client->options.settings->state_dir;
    cubby_wait answer = cubby_wait_within(wait, CONNECT_MS);
    if (dial_owner(client, answer, route, error) == 0) {
        return 0;
    }
    CUBBY_TRY(client_check_state_user(state_dir, error));
    for (int64_t pause_ms = FIRST_PAUSE_MS;;) {
        int result =
            make_owner(&client->options, cubby_wait_within(wait, OWNER_START_MS), route, error);
        if (route->engine || (result < 0 && result != CUBBY_BUSY)) {
            return result;
        }
        cubby_wait reach = result == 0 ? cubby_wait_within(wait, CONNECT_MS) : answer;
        if (dial_owner(client, reach, route, error) == 0) {
            return 0;
        }
        result = pause_longer(answer, &pause_ms);
        if (result < 0) {
            return cubby_fail(error, result, "the process that owns %s does not answer: %s",
                              state_dir, error->message);
        }
    }
}

/* Gives a reference to a route that stands, making one if need be. */
static int route_get(client *client, cubby_wait wait, route **got, cubby_error *error) {
    CUBBY_LOCK(&client->mutex);
    if (client->route && client->route->link && rpc_check(client->route->link, NULL) < 0) {
        route_clear(&client->route);
    }
    if (!client->route) {
        CUBBY_CLEANUP(route_clear) route *made = calloc(1, sizeof *made);
        if (!made) {
            cubby_fail_memory(error);
            return CUBBY_NO_MEMORY;
        }
        atomic_init(&made->references, 1);
        made->leaves_first = client->options.leaves_first;
        made->token_fd = made->owner.tie_fd = -1;
        CUBBY_TRY((client->options.url ? dial_service : own_or_join)(client, wait, made, error));
        client->route = CUBBY_MOVE(made);
    }
    atomic_fetch_add(&client->route->references, 1);
    *got = client->route;
    return 0;
}

int client_open(const client_options *options, cubby_wait wait, client **opened,
                cubby_error *error) {
    AUTO_CLIENT client *client = calloc(1, sizeof *client);
    if (!client) {
        return cubby_fail_memory(error);
    }
    client->options = *options;
    pthread_mutex_init(&client->mutex, NULL);
    cubby_error unwanted;
    CUBBY_CLEANUP(route_clear) route *route = NULL;
    CUBBY_TRY(route_get(client, wait, &route, error ? error : &unwanted));
    *opened = CUBBY_MOVE(client);
    return 0;
}

void client_close(client *client) {
    if (!client) {
        return;
    }
    route_clear(&client->route);
    if (client->loop) {
        websocket_loop_free(client->loop);
    }
    pthread_mutex_destroy(&client->mutex);
    free(client);
}

void client_clear(client **client) {
    client_close(CUBBY_MOVE(*client));
}

bool client_is_owner(client *client) {
    CUBBY_LOCK(&client->mutex);
    return client->route && client->route->engine;
}

static cubby_wait with_grace(cubby_wait wait) {
    if (wait.deadline_ms < CUBBY_NEVER - CLIENT_GRACE_MS) {
        wait.deadline_ms += CLIENT_GRACE_MS;
    }
    return wait;
}

static int read_stream(rpc_call *started, const call *call, cubby_value **reply,
                       cubby_error *error) {
    for (;;) {
        CUBBY_AUTO_VALUE cubby_value *next = NULL;
        cubby_wait wait = with_grace(call->action->traits & ACTION_QUIET
                                         ? call->wait
                                         : cubby_wait_within(call->wait, FILES_SILENCE_MS));
        int more = cubby_call_next(started, wait, &next, error);
        CUBBY_TRY(more);
        if (!more) {
            return *reply ? 0 : cubby_fail(error, CUBBY_REMOTE, "a stream ended with no reply");
        }
        if (cubby_get(next, "item")) {
            CUBBY_TRY(call->sink(call->user, cubby_get(next, "item"), error));
        } else if (!*reply) {
            *reply = cubby_value_ref(cubby_get(next, "reply"));
        }
    }
}

static int call_remotely(rpc *link, const call *call, cubby_value **reply, cubby_error *error) {
    const char *name = call->action->name;
    CUBBY_AUTO_VALUE cubby_value *context =
        CUBBY_OBJECT_OF({"timeout_ms", cubby_int(cubby_wait_left_ms(call->wait))});
    cubby_wait wait = with_grace(call->wait);
    CUBBY_AUTO_CALL rpc_call *started = NULL;
    int result = rpc_call_start(link, name, call->data, context, wait, &started, error);
    if (result == 0) {
        result = call->action->traits & ACTION_STREAMS
                     ? read_stream(started, call, reply, error)
                     : cubby_call_finish(started, wait, reply, error);
    }
    if (result == CUBBY_DISCONNECTED && !started) {
        /* A send can learn of the loss before the link's reader does. */
        rpc_close(link);
    }
    if (result != CUBBY_TIMED_OUT) {
        return result;
    }
    if (cubby_call_failure(started)) {
        return cubby_error_prefix(error, "the box service stopped the call at its deadline");
    }
    if (cubby_wait_left_ms(call->wait) > 0) {
        return cubby_fail(error, result, "the box service sent nothing of `%s` for %d s", name,
                          FILES_SILENCE_MS / 1000);
    }
    return cubby_fail(error, result,
                      "the client gave up: the box service had not answered `%s` %d s after its "
                      "deadline, and may still be at work",
                      name, CLIENT_GRACE_MS / 1000);
}

/* Sets `lost` if what failed was the way to the engine. */
static int call_once(client *client, const call *call, cubby_value **reply, bool *lost,
                     cubby_error *error) {
    CUBBY_CLEANUP(route_clear) route *route = NULL;
    int result = route_get(client, with_grace(call->wait), &route, error);
    if (result < 0) {
        *lost = result != CUBBY_DENIED && result != CUBBY_INVALID && result != CUBBY_BUSY;
        return result;
    }
    if (!route->link) {
        api_request request = {&route->caller, call->data, call->wait, call->sink, call->user};
        return api_run(call->action, request, reply, error);
    }
    result = call_remotely(route->link, call, reply, error);
    *lost = result < 0 && rpc_check(route->link, NULL) < 0;
    if (*lost && result == CUBBY_DISCONNECTED) {
        return cubby_error_prefix(error, "lost the connection to the box service");
    }
    return result;
}

static int ignore_item(void *user, const cubby_value *item, cubby_error *error) {
    (void)user;
    (void)item;
    (void)error;
    return 0;
}

int client_stream(client *client, const char *action, const cubby_value *data, client_sink *sink,
                  void *user, cubby_wait wait, cubby_value **reply, cubby_error *error) {
    cubby_error unwanted;
    error = error ? error : &unwanted;
    call call = {NULL, data, sink ? sink : ignore_item, user, wait};
    CUBBY_TRY(api_action_find(action, &call.action, error));
    cubby_wait patience = with_grace(wait);
    for (int64_t pause_ms = FIRST_PAUSE_MS;;) {
        CUBBY_AUTO_VALUE cubby_value *answer = NULL;
        bool lost = false;
        int result = call_once(client, &call, &answer, &lost, error);
        if (result == 0 && reply) {
            *reply = CUBBY_MOVE(answer);
        }
        patience = cubby_wait_within(patience, REATTACH_MS);
        if (!lost || !(call.action->traits & ACTION_REPEATABLE) ||
            pause_longer(patience, &pause_ms) < 0) {
            return result;
        }
    }
}

int client_call(client *client, const char *action, const cubby_value *data, cubby_wait wait,
                cubby_value **reply, cubby_error *error) {
    return client_stream(client, action, data, NULL, NULL, wait, reply, error);
}

int client_check_boxes(client *client, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *status = NULL;
    CUBBY_TRY(client_call(client, "status", NULL, wait, &status, error));
    return cubby_get_bool(status, "available", false)
               ? 0
               : cubby_fail(error, CUBBY_UNAVAILABLE, "%s", cubby_get_text(status, "reason").data);
}
