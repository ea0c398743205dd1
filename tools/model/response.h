/* Parses the body of a successful reply as its bytes arrive: server-sent events, or one
 * JSON document from a server that does not stream. It does no I/O, and how the bytes are split
 * never changes the result. One thread at a time. */
#ifndef TOOLS_MODEL_RESPONSE_H
#define TOOLS_MODEL_RESPONSE_H

#include "tools/model/dialect.h"

/* For a whole stream, in which each token may bring 300 bytes of framing. */
#define RESPONSE_MAX_BYTES ((size_t)128 << 20)

typedef struct response {
    const dialect *dialect;
    completion *reply;
    cubby_buffer line;
    cubby_buffer event;
    cubby_buffer other; /* What came before any event: the body, if no event follows. */
    size_t bytes;
    bool after_return;
    bool has_events;
    bool done; /* The stream said that it is over. */
} response;

#define AUTO_RESPONSE CUBBY_CLEANUP(response_clear)
response response_init(const dialect *spoken, completion *reply);
void response_clear(response *body);

/* Stop at the first failure. */
int response_feed(response *body, cubby_text bytes, cubby_error *error);

/* Ends the completion, or fails if the body stopped short of its end. */
int response_end(response *body, cubby_error *error);

#endif
