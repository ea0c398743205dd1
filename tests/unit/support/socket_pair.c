/* Dials on the caller's thread while another accepts. */
#include "tests/unit/support/socket_pair.h"

#include "sdk/net/listener.h"

#include <limits.h>

#define TIMEOUT_MS 30000

typedef struct acceptance {
    socket_pair *pair;
    const websocket_options *options;
    int listen_fd;
    cubby_error error;
} acceptance;

static void *accept_main(void *argument) {
    acceptance *job = argument;
    cubby_wait wait = cubby_wait_for(TIMEOUT_MS);
    CUBBY_AUTO_CLOSE int fd = -1;
    if (listener_accept(job->listen_fd, wait, &fd, &job->error) == 0 &&
        request_peek(fd, wait, &job->pair->head, &job->error) == 0) {
        websocket_adopt_take(job->pair->server_loop, cubby_fd_move(&fd), job->options, wait,
                             &job->pair->server, &job->error);
    }
    return NULL;
}

int socket_pair_open(socket_pair *pair, const char *address, const websocket_options *client,
                     const websocket_options *server, cubby_error *error) {
    *pair = (socket_pair){0};
    CUBBY_AUTO_CLOSE int listen_fd = -1;
    CUBBY_AUTO_BUFFER cubby_buffer url = cubby_buffer_init(PATH_MAX);
    cubby_buffer_append_string(
        &url, cubby_text_starts_with(cubby_text_of(address), "unix:") ? "" : "ws://");
    CUBBY_TRY(listener_open(address, &listen_fd, error));
    CUBBY_TRY(listener_address(listen_fd, &url, error));
    CUBBY_TRY(websocket_loop_new(&pair->client_loop, error));
    CUBBY_TRY(websocket_loop_new(&pair->server_loop, error));

    acceptance job = {pair, server, listen_fd};
    pthread_t thread;
    if (pthread_create(&thread, NULL, accept_main, &job) != 0) {
        return cubby_fail(error, CUBBY_SYSTEM, "cannot start a thread");
    }
    int status = websocket_connect(pair->client_loop, url.data, client, cubby_wait_for(TIMEOUT_MS),
                                   &pair->client, error);
    pthread_join(thread, NULL);
    CUBBY_TRY(status);
    return job.error.code ? cubby_fail(error, job.error.code, "%s", job.error.message) : 0;
}

void socket_pair_close(socket_pair *pair) {
    websocket_free(pair->client);
    websocket_free(pair->server);
    websocket_loop_free(pair->client_loop);
    websocket_loop_free(pair->server_loop);
    cubby_value_free(pair->head);
}
