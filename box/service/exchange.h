/* Where a blocking handler meets the thread that serves its HTTP connection. The library pushes a
 * request's body and pulls an answer's; the handler wants to read one and write the other. */
#ifndef BOX_SERVICE_EXCHANGE_H
#define BOX_SERVICE_EXCHANGE_H

#include <cubby/value.h>
#include <cubby/wait.h>
#include <sys/types.h>

typedef struct exchange exchange;

typedef struct exchange_answer {
    int status;
    cubby_value *headers; /* {name: value} */
    cubby_value *body;    /* NULL for a stream. */
    int64_t stream_size;  /* -1 if it is unknown. */
} exchange_answer;

/* Sets `left` when the client at `client_fd` hangs up. NULL without resources. */
exchange *exchange_new(int client_fd, cubby_cancel *left);
void exchange_free(exchange *meeting);

/* The handler's side. Reading and writing block, as door_read() and door_write() say. */
int exchange_read(exchange *meeting, cubby_text *piece, cubby_error *error);
void exchange_answer_take(exchange *meeting, exchange_answer answer);
int exchange_write(exchange *meeting, cubby_text bytes, cubby_error *error);
void exchange_finish(exchange *meeting, bool failed);

/* The connection's side. These block on the handler. */

/* Waits until the handler asks for the body, which gives NULL, or answers. */
const exchange_answer *exchange_await_turn(exchange *meeting);

/* Hands over a piece of the body, or drops it if the handler has answered. */
void exchange_offer(exchange *meeting, cubby_text piece);

/* Ends the body and waits for the answer. */
const exchange_answer *exchange_await_answer(exchange *meeting);

/* Gives bytes of a streamed answer: their count, 0 at its end, or -1 if it was cut short. */
ssize_t exchange_pull(exchange *meeting, char *out, size_t max_bytes);

/* The connection is done with the request: reads and writes fail from now on. Does not block. */
void exchange_abandon(exchange *meeting);

#endif
