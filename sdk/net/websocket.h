/* Websockets with blocking calls. One I/O thread for each loop owns libwebsockets, answers pings
 * and never blocks; every function here may be called from any other thread. */
#ifndef SDK_NET_WEBSOCKET_H
#define SDK_NET_WEBSOCKET_H

#include <cubby/value.h>
#include <cubby/wait.h>

typedef struct websocket_loop websocket_loop;
typedef struct websocket websocket;

int websocket_loop_new(websocket_loop **loop, cubby_error *error);

/* Free the loop's websockets first. */
void websocket_loop_free(websocket_loop *loop);

typedef struct websocket_options {
    const char *subprotocol;    /* Offered, or accepted if the client offers it. May be NULL. */
    const cubby_value *headers; /* A client's extra request headers, {name: value}. */
    size_t max_receive_bytes;   /* A message; 0 is CUBBY_MAX_MESSAGE_BYTES. */
    size_t max_send_bytes;      /* What the peer takes; 0 is CUBBY_MAX_MESSAGE_BYTES. */

    /* A client dials again after an HTTP status that means "later", such as 429 or 503: when its
     * Retry-After says, else twice. If the wait would end before that time, it is CUBBY_BUSY. */
    bool patient;

    /* A client dials this Unix socket, whose owner carries the bytes to the address and adds any
     * TLS. May be NULL. */
    const char *through;
} websocket_options;

/* Dials ws://, wss:// or unix:PATH. An HTTP 401 or 403 is CUBBY_DENIED. */
int websocket_connect(websocket_loop *loop, const char *address, const websocket_options *options,
                      cubby_wait wait, websocket **socket, cubby_error *error);

/* Upgrades an accepted connection whose request is still unread, and already authorised. */
int websocket_adopt_take(websocket_loop *loop, int fd, const websocket_options *options,
                         cubby_wait wait, websocket **socket, cubby_error *error);

/* The subprotocol that both sides agreed on, or "". */
const char *websocket_subprotocol(const websocket *socket);

/* Queues one message, blocking while the queue is full. CUBBY_TOO_LARGE keeps the connection. */
int websocket_send(websocket *socket, bool binary, cubby_text bytes, cubby_wait wait,
                   cubby_error *error);

/* The same without a copy. `bytes` is left empty on success. */
int websocket_send_take(websocket *socket, bool binary, cubby_buffer *bytes, cubby_wait wait,
                        cubby_error *error);

/* For small answers from a thread that must keep reading: never blocks, and may overfill the
 * queue. CUBBY_BUSY once thousands wait. */
int websocket_post_take(websocket *socket, bool binary, cubby_buffer *bytes, cubby_error *error);

/* Blocks for one whole message: a string for text, bytes for binary. CUBBY_DISCONNECTED once
 * the connection has ended and all that came before has been given. A message over the limit is
 * skipped as CUBBY_TOO_LARGE, and the connection goes on. */
int websocket_receive(websocket *socket, cubby_wait wait, cubby_value **message,
                      cubby_error *error);

/* The same for several threads that must deal with messages in their order. Whatever it returns,
 * the caller has the socket's turn, and no other is given a message until websocket_pass_turn().
 * With CUBBY_TOO_LARGE it also gives the first bytes of what was skipped. */
int websocket_receive_in_turn(websocket *socket, cubby_value **message, cubby_error *error);
void websocket_pass_turn(websocket *socket);

/* Deals with a message and gives true, or leaves it to be received. It must not block. */
typedef bool websocket_shortcut(void *user, bool binary, cubby_text bytes);

/* The I/O thread offers `shortcut` each message that has none before it, and has the turn
 * meanwhile. That saves waking a thread. It makes no offer once the socket has been closed. */
void websocket_set_shortcut(websocket *socket, websocket_shortcut *shortcut, void *user);

/* Set when the connection ends. Owned by the websocket. */
cubby_cancel *websocket_ended(websocket *socket);

/* Sends what is queued, then a close frame, and wakes every blocked call. Does not block. */
void websocket_close(websocket *socket, int code, const char *reason);

/* Closes with 1000 if need be, waiting briefly for the queue to drain. */
void websocket_free(websocket *socket);

#endif
