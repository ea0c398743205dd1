/* The service's open connections. One is a guest until it shows a token. Guests have a room of
 * their own, where the oldest makes way, so silent clients hold up nobody. Any thread. */
#ifndef BOX_SERVICE_CONNECTIONS_H
#define BOX_SERVICE_CONNECTIONS_H

#include <cubby/value.h>
#include <cubby/wait.h>

typedef struct connections connections;
typedef struct connection connection;

connections *connections_new(int64_t max_members);

void connections_free(connections *all);

/* Notes a new guest; `fd` stays the caller's. Blocks briefly when guests come in a flood. */
int connections_add(connections *all, int fd, connection **added, cubby_error *error);
void connection_release(connection *one);

/* Call once for each connection added, when the thread that first took it is done. */
void connections_end_greeting(connections *all);

/* Makes it a member, or is CUBBY_BUSY at the limit. */
int connection_admit(connection *one, cubby_error *error);

/* Lets a library that hands back only the descriptor find the connection, once. */
void connection_park(connection *one, int fd);
connection *connections_unpark(connections *all, int fd);

/* Bracket each request, so that a drain can wait for those in flight. */
void connections_begin_request(connections *all);
void connections_end_request(connections *all);
int connections_await_requests(connections *all, cubby_wait wait, cubby_error *error);

/* Shuts every socket down, which wakes whoever is blocked on one, and waits for the greetings. */
void connections_cut(connections *all);

/* {connections, guest_connections, requests_in_flight, requests_total, evicted_total} */
cubby_value *connections_metrics(connections *all);

#endif
