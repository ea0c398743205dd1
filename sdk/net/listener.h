/* Listening sockets, and a look at a connection's first request before anyone reads it. */
#ifndef SDK_NET_LISTENER_H
#define SDK_NET_LISTENER_H

#include <cubby/value.h>
#include <cubby/wait.h>

/* Listens on HOST:PORT (port 0 picks one) or unix:PATH (mode 0600, a path of any length). A
 * socket file that nobody listens on is replaced. A path too long for sockaddr_un keeps its
 * folder open until the process ends. */
int listener_open(const char *address, int *fd, cubby_error *error);

/* Appends the address that `fd` really has, in the same form. */
int listener_address(int fd, cubby_buffer *out, cubby_error *error);

/* Blocks for a connection, and gives it close-on-exec, with TCP_NODELAY. */
int listener_accept(int listen_fd, cubby_wait wait, int *fd, cubby_error *error);

/* Blocks until a whole HTTP request head has come, leaving it unread. Gives
 * {method, path, query, upgrade, headers: {lower-case name: value}}; `path` is not decoded, and
 * `upgrade` is true if a websocket is asked for. A head is REQUEST_MAX_HEAD_BYTES at most. */
#define REQUEST_MAX_HEAD_BYTES 32768
int request_peek(int fd, cubby_wait wait, cubby_value **head, cubby_error *error);

/* The same, but reads the head. */
int request_read(int fd, cubby_wait wait, cubby_value **head, cubby_error *error);

/* Answers a peeked request with `status` and a plain-text reason. The caller closes `fd`. */
void request_refuse(int fd, int status, const char *reason);

/* Compares in constant time. An empty `expected` matches nothing. */
bool token_matches(cubby_text given, const char *expected);

#endif
