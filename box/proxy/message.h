/* One HTTP/1 message, from a box, a server or another replica. What the proxy passes on is written
 * anew, so that the far side can only frame it as we did. Pure: bytes in, bytes out. */
#ifndef BOX_PROXY_MESSAGE_H
#define BOX_PROXY_MESSAGE_H

#include "box/proxy/address.h"

#include <cubby/value.h>

#define MAX_HEAD_BYTES 65536

typedef struct message message;

message *message_new(bool is_request);
void message_free(message *self);
#define AUTO_MESSAGE CUBBY_CLEANUP(message_clear)
void message_clear(message **self);

/* Consumes bytes from `input` up to the end of the head. Gives 1 once the head is whole, 0 if it
 * needs more, or an error for what is malformed or ambiguous. */
int message_read_head(message *self, cubby_text *input, cubby_error *error);

/* Consumes the body, appending it to `out`: a request's framed to be sent on, a response's bare.
 * Gives 1 once it is whole, else as above. */
int message_read_body(message *self, cubby_text *input, cubby_buffer *out, cubby_error *error);

const char *message_method(const message *self);
unsigned message_status(const message *self);
int64_t message_body_size(const message *self); /* -1 if the head does not give it. */
bool message_keeps_connection(const message *self);
const cubby_value *message_headers(const message *self); /* [{name, value}] */

/* A request's target as it was sent; after message_locate(), its path and query. */
const char *message_target(const message *self);

/* The first header of that name, in any case, or NULL. */
const char *message_header(const message *self, const char *name);

/* Where a request is for: a CONNECT's target, an http:// URL's host, or, if `within_tls`, the
 * Host header of a request for a path. A Host header that says otherwise is an error. */
int message_locate(message *self, bool within_tls, endpoint *place, cubby_error *error);

/* Whether it asks for a websocket. No other upgrade is passed on. */
bool message_is_websocket(const message *self);

/* A header that routes or frames a message, which the proxy alone writes. */
bool message_header_is_ours(const char *name);

/* Appends the head, for a connection that ends with this exchange. `added` is a list of
 * {name, value} that take the place of the message's own, or NULL. */
void message_write_head(const message *self, const cubby_value *added, cubby_buffer *out);

/* Reads SCHEME://[USER@]HOST[:PORT]/..., for http and https. `user` points into `url`. */
bool url_parse(const char *url, endpoint *place, bool *is_https, cubby_text *user);

#endif
