/* The accepting thread, and the thread that waits for each connection's first request. */
#include "box/service/acceptor.h"

#include "box/service/http.h"
#include "box/service/request.h"
#include "sdk/net/listener.h"

#include <cubby/log.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

enum {
    RETRY_MS = 200,
    KEEPALIVE_IDLE_SECONDS = 60,
    KEEPALIVE_INTERVAL_SECONDS = 10,
};

typedef struct arrival {
    service *service;
    connection *from;
    int fd;
} arrival;

static int refusal_status(int code) {
    return code == CUBBY_TIMED_OUT ? 408 : code == CUBBY_TOO_LARGE ? 431 : 400;
}

static void *greet(void *user) {
    arrival came = *(arrival *)user;
    free(user);
    service *served = came.service;
    cubby_wait wait = cubby_wait_for(served->settings.client_timeout_ms);
    cubby_value *head = NULL;
    cubby_error error;
    if (request_peek(came.fd, wait, &head, &error) < 0) {
        request_refuse(came.fd, refusal_status(error.code), error.message);
        close(came.fd);
        connection_release(came.from);
    } else if (request_wants_websocket(head)) {
        request_serve_websocket_take(served, came.from, came.fd, head);
        connection_release(came.from);
    } else {
        cubby_value_free(head);
        http_server_add_take(served->http, came.from, came.fd);
    }
    connections_end_greeting(served->connections);
    return NULL;
}

/* So that a peer whose machine has gone gives up its place. A Unix socket refuses, harmlessly. */
static void keep_alive(int fd) {
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_INTERVAL_SECONDS}, sizeof(int));
}

static int accept_one(service *served, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd = -1;
    CUBBY_TRY(listener_accept(served->listen_fd, wait, &fd, error));
    keep_alive(fd);
    CUBBY_AUTO_FREE arrival *came = malloc(sizeof *came);
    if (!came) {
        return cubby_fail_memory(error);
    }
    *came = (arrival){.service = served, .fd = fd};
    CUBBY_TRY(connections_add(served->connections, fd, &came->from, error));
    pthread_t thread;
    errno = pthread_create(&thread, NULL, greet, came);
    if (errno != 0) {
        int code = cubby_fail_errno(error, "cannot start a thread for a connection");
        request_refuse(fd, 503, error->message);
        connection_release(came->from);
        connections_end_greeting(served->connections);
        return code;
    }
    pthread_detach(thread);
    came = NULL;
    fd = -1;
    return 0;
}

void *acceptor_run(void *user) {
    service *served = user;
    cubby_wait wait = {.deadline_ms = CUBBY_NEVER, .cancel = served->stopping};
    bool failing = false;
    while (!cubby_cancel_is_set(served->stopping)) {
        cubby_error error;
        int result = accept_one(served, wait, &error);
        if (result < 0 && result != CUBBY_CANCELLED) {
            if (!failing) {
                cubby_log(CUBBY_LOG_ERROR, "%s", error.message);
            }
            cubby_wait_sleep(wait, RETRY_MS, "a pause", NULL);
        }
        failing = result < 0;
    }
    return NULL;
}
