/* What the service's own files share: the service, and a request on its way to a handler. */
#ifndef BOX_SERVICE_REQUEST_H
#define BOX_SERVICE_REQUEST_H

#include "box/service/audit.h"
#include "box/service/connections.h"
#include "box/service/door.h"
#include "box/service/exchange.h"
#include "box/service/service.h"

#include <stdatomic.h>

/* On a request that another replica has passed on. All it can do is keep a request here. */
#define FORWARDED_HEADER "cubby-forwarded"

struct service {
    service_settings settings;
    door_context context;
    cubby_value *tokens;
    audit *audit;

    void *door_states[SERVICE_MAX_DOORS]; /* In the order of settings.doors. */
    size_t open_doors;

    int listen_fd;
    pthread_t acceptor;
    connections *connections;
    websocket_loop *loop;
    struct http_server *http;

    cubby_cancel *stopping; /* Set when the drain is over. */
    atomic_llong unauthorised_total, busy_total, forwarded_total;
};

struct door_request {
    service *service;
    cubby_value *head, *parts, *query;
    cubby_cancel *cancel;

    const door *door; /* NULL if no route fits. */
    const door_route *route;
    void *state;
    bool authorised, by_operator;

    cubby_buffer body; /* What door_peek_json() has read. */
    bool replays;      /* The next read gives that. */

    int refusal_status; /* 0 lets the error's code decide. */
    cubby_value *answer_headers;
    bool answered;

    /* Either a websocket request, still unread, or an HTTP one. */
    int upgrade_fd;
    exchange *exchange;
    struct MHD_Connection *http;
};

/* Counts as in flight until it is freed. NULL without memory. */
door_request *request_new_take(service *served, cubby_value *head);
void request_free(door_request *request);

/* Whether a head asks for a websocket. */
bool request_wants_websocket(const cubby_value *head);

/* Finds the route and checks the token and the limits. If this fails, refuse the request. */
int request_check(door_request *request, connection *from, cubby_error *error);

/* Whether there are replicas, and the request has not come through one. */
bool request_may_forward(const door_request *request);

/* Runs the handler of an admitted request, and sees that it is answered. */
void request_run(door_request *request);

/* Answers with an error, in the shape of the request's door. */
void request_reject(door_request *request, const cubby_error *error);

/* Serves the websocket request that waits unread on `fd`. Blocks for as long as it lasts. */
void request_serve_websocket_take(service *served, connection *from, int fd, cubby_value *head);

#endif
