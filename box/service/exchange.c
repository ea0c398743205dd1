/* The hand-over of bodies between a handler and its connection's thread. */
#include "box/service/exchange.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

enum {
    MAX_PIECE_BYTES = 1 << 20,
};

struct exchange {
    pthread_mutex_t mutex;
    pthread_cond_t handler_wake;
    int connection_wake; /* A descriptor, since that side also watches the client. */
    int client_fd;
    cubby_cancel *left;

    cubby_buffer piece;
    bool wants_piece, body_ended;

    exchange_answer answer; /* Its status is 0 until there is one. */
    cubby_text unsent;
    bool finished, failed, abandoned;
};

exchange *exchange_new(int client_fd, cubby_cancel *left) {
    CUBBY_AUTO_CLOSE int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    exchange *meeting = wake < 0 ? NULL : malloc(sizeof *meeting);
    if (meeting) {
        *meeting = (exchange){.connection_wake = cubby_fd_move(&wake),
                              .client_fd = client_fd,
                              .left = left,
                              .piece = cubby_buffer_init(MAX_PIECE_BYTES)};
        pthread_mutex_init(&meeting->mutex, NULL);
        pthread_cond_init(&meeting->handler_wake, NULL);
    }
    return meeting;
}

void exchange_free(exchange *meeting) {
    if (meeting) {
        close(meeting->connection_wake);
        cubby_buffer_clear(&meeting->piece);
        cubby_value_free(meeting->answer.headers);
        cubby_value_free(meeting->answer.body);
        pthread_cond_destroy(&meeting->handler_wake);
        pthread_mutex_destroy(&meeting->mutex);
        free(meeting);
    }
}

static int fail_left(cubby_error *error) {
    return cubby_fail(error, CUBBY_DISCONNECTED, "the client has left");
}

int exchange_read(exchange *meeting, cubby_text *piece, cubby_error *error) {
    CUBBY_LOCK(&meeting->mutex);
    cubby_buffer_truncate(&meeting->piece, 0);
    meeting->wants_piece = true;
    eventfd_write(meeting->connection_wake, 1);
    while (meeting->wants_piece && !meeting->body_ended && !meeting->abandoned) {
        pthread_cond_wait(&meeting->handler_wake, &meeting->mutex);
    }
    if (meeting->wants_piece && !meeting->body_ended) {
        return fail_left(error);
    }
    *piece = cubby_buffer_text(&meeting->piece);
    return cubby_buffer_check(&meeting->piece, "the request's body", error);
}

void exchange_answer_take(exchange *meeting, exchange_answer answer) {
    CUBBY_LOCK(&meeting->mutex);
    meeting->answer = answer;
    eventfd_write(meeting->connection_wake, 1);
}

int exchange_write(exchange *meeting, cubby_text bytes, cubby_error *error) {
    CUBBY_LOCK(&meeting->mutex);
    meeting->unsent = bytes;
    eventfd_write(meeting->connection_wake, 1);
    while (meeting->unsent.size > 0 && !meeting->abandoned) {
        pthread_cond_wait(&meeting->handler_wake, &meeting->mutex);
    }
    return meeting->unsent.size > 0 ? fail_left(error) : 0;
}

void exchange_finish(exchange *meeting, bool failed) {
    CUBBY_LOCK(&meeting->mutex);
    meeting->finished = true;
    meeting->failed = failed;
    eventfd_write(meeting->connection_wake, 1);
}

/* Lets go of the mutex until the handler has done something, or the client has hung up. */
static void await_handler(exchange *meeting) {
    struct pollfd watched[] = {{.fd = meeting->connection_wake, .events = POLLIN},
                               {.fd = meeting->client_fd, .events = POLLRDHUP}};
    pthread_mutex_unlock(&meeting->mutex);
    poll(watched, CUBBY_COUNT(watched), -1);
    eventfd_t count;
    eventfd_read(meeting->connection_wake, &count);
    if (watched[1].revents) {
        meeting->client_fd = -1;
        cubby_cancel_set(meeting->left);
    }
    pthread_mutex_lock(&meeting->mutex);
}

const exchange_answer *exchange_await_turn(exchange *meeting) {
    CUBBY_LOCK(&meeting->mutex);
    while (!meeting->wants_piece && meeting->answer.status == 0) {
        await_handler(meeting);
    }
    return meeting->answer.status ? &meeting->answer : NULL;
}

void exchange_offer(exchange *meeting, cubby_text piece) {
    if (exchange_await_turn(meeting) == NULL) {
        CUBBY_LOCK(&meeting->mutex);
        cubby_buffer_append_text(&meeting->piece, piece);
        meeting->wants_piece = false;
        pthread_cond_signal(&meeting->handler_wake);
    }
}

const exchange_answer *exchange_await_answer(exchange *meeting) {
    CUBBY_LOCK(&meeting->mutex);
    meeting->body_ended = true;
    pthread_cond_signal(&meeting->handler_wake);
    while (meeting->answer.status == 0) {
        await_handler(meeting);
    }
    return &meeting->answer;
}

ssize_t exchange_pull(exchange *meeting, char *out, size_t max_bytes) {
    CUBBY_LOCK(&meeting->mutex);
    while (meeting->unsent.size == 0 && !meeting->finished) {
        await_handler(meeting);
    }
    if (meeting->unsent.size == 0) {
        return meeting->failed ? -1 : 0;
    }
    size_t size = meeting->unsent.size < max_bytes ? meeting->unsent.size : max_bytes;
    memcpy(out, meeting->unsent.data, size);
    meeting->unsent = (cubby_text){meeting->unsent.data + size, meeting->unsent.size - size};
    if (meeting->unsent.size == 0) {
        pthread_cond_signal(&meeting->handler_wake);
    }
    return (ssize_t)size;
}

void exchange_abandon(exchange *meeting) {
    CUBBY_LOCK(&meeting->mutex);
    meeting->abandoned = true;
    pthread_cond_signal(&meeting->handler_wake);
}
