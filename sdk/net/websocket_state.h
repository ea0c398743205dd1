/* What a websocket's callers (websocket.c) share with the I/O thread (websocket_loop.c). */
#ifndef SDK_NET_WEBSOCKET_STATE_H
#define SDK_NET_WEBSOCKET_STATE_H

#include "sdk/net/address.h"
#include "sdk/net/websocket.h"

#include <stdatomic.h>
#include <sys/queue.h>

#define WEBSOCKET_SUBPROTOCOL_SIZE 64

typedef struct queued_message {
    STAILQ_ENTRY(queued_message) next;
    cubby_buffer bytes;
    bool binary;
    bool cut; /* Over the limit: only its first bytes are kept. */
} queued_message;

typedef struct message_queue {
    STAILQ_HEAD(, queued_message) messages;
    size_t count;
    size_t bytes;
    pthread_cond_t changed;
} message_queue;

void queued_message_free(queued_message *message);

/* Call these with the websocket's mutex held. */
void message_queue_push_take(message_queue *queue, queued_message *message);
queued_message *message_queue_pop(message_queue *queue);
bool message_queue_full(const message_queue *queue);

/* What a server that did not upgrade said about trying again. */
typedef struct dial_refusal {
    bool passing;
    int64_t retry_after_ms; /* 0 if it named no time. */
} dial_refusal;

struct websocket {
    /* Fixed before the I/O thread first sees it. */
    websocket_loop *loop;
    char offered[WEBSOCKET_SUBPROTOCOL_SIZE];
    size_t max_receive_bytes;
    size_t max_send_bytes;
    cubby_cancel *ended;
    struct {
        cubby_value *plan; /* {address, port, authority, target, tls}; NULL for a server. */
        cubby_value *headers;
    } dial;
    cubby_value *upgrade; /* For a server, the request that libwebsockets is shown. */
    int fd;               /* To adopt; or, for a client, what its Unix path goes through. */

    atomic_int references; /* The owner, the loop's list and the connection. */

    /* Under the loop's mutex. */
    STAILQ_ENTRY(websocket) next_changed;
    bool listed;

    /* Under `mutex`. A change of state is announced on both queues. */
    pthread_mutex_t mutex;
    message_queue incoming;
    message_queue outgoing;
    char agreed[WEBSOCKET_SUBPROTOCOL_SIZE]; /* Fixed once established. */
    bool established;
    bool reading_paused;
    bool turn_taken;
    websocket_shortcut *shortcut;
    void *shortcut_user;
    bool closing;   /* By this side. */
    bool abandoned; /* The owner has stopped waiting for the peer. */
    bool finished;  /* The connection is gone. */
    int close_code;
    char close_reason[124];
    cubby_error ending; /* The first cause. */
    dial_refusal refusal;

    /* The I/O thread's own. */
    struct lws *connection;
    bool started;
    queued_message *receiving;
    size_t sent_bytes; /* Of the first outgoing message. */
};

void websocket_release(websocket *socket);

/* Has the I/O thread look at the socket's state again. Call it without the socket's mutex. */
void websocket_loop_notify(websocket *socket);

#endif
