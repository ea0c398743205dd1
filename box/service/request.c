/* A request from its head to its handler: the route, the token and the limits. */
#include "box/service/request.h"

#include "box/service/http.h"
#include "box/service/tokens.h"
#include "sdk/net/listener.h"

#include <cubby/encoding.h>
#include <poll.h>
#include <string.h>

enum {
    MAX_TOKEN_HEADER_BYTES = 8192,
};

static cubby_value *parse_query(const char *query) {
    cubby_value *parameters = cubby_object();
    while (*query) {
        size_t size = strcspn(query, "&");
        size_t name_size = strcspn(query, "&=");
        size_t skipped = name_size < size ? name_size + 1 : size;
        CUBBY_AUTO_VALUE cubby_value *name = http_decode((cubby_text){query, name_size}, true);
        cubby_object_set_text_take(
            parameters, cubby_as_text(name),
            http_decode((cubby_text){query + skipped, size - skipped}, true));
        query += size + (query[size] == '&');
    }
    return parameters;
}

door_request *request_new_take(service *served, cubby_value *head) {
    door_request *request = malloc(sizeof *request);
    cubby_cancel *cancel = request ? cubby_cancel_new(served->stopping) : NULL;
    if (!cancel) {
        free(request);
        cubby_value_free(head);
        return NULL;
    }
    *request = (door_request){.service = served,
                              .head = head,
                              .query = parse_query(cubby_get_string(head, "query", "")),
                              .cancel = cancel,
                              .body = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES),
                              .answer_headers = cubby_object(),
                              .upgrade_fd = -1};
    connections_begin_request(served->connections);
    return request;
}

void request_free(door_request *request) {
    connections *all = request->service->connections;
    exchange_free(request->exchange);
    cubby_fd_clear(&request->upgrade_fd);
    cubby_cancel_free(request->cancel);
    cubby_buffer_clear(&request->body);
    cubby_value_free(request->head);
    cubby_value_free(request->parts);
    cubby_value_free(request->query);
    cubby_value_free(request->answer_headers);
    free(request);
    connections_end_request(all);
}

bool request_wants_websocket(const cubby_value *head) {
    const char *upgrade = cubby_get_string(cubby_get(head, "headers"), "upgrade", "");
    return strcasecmp(upgrade, "websocket") == 0;
}

/* The parts that `pattern` names, or NULL if `path` does not fit it. */
static cubby_value *match_path(const char *pattern, const char *path) {
    CUBBY_AUTO_VALUE cubby_value *parts = cubby_object();
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++) {
                return NULL;
            }
            continue;
        }
        cubby_text name = {pattern + 1, strcspn(pattern + 1, ".}")};
        bool takes_rest = name.data[name.size] == '.';
        size_t size = strcspn(path, takes_rest ? "" : "/");
        if (size == 0 && !takes_rest) {
            return NULL;
        }
        cubby_object_set_text_take(parts, name, http_decode((cubby_text){path, size}, false));
        pattern = strchr(pattern, '}') + 1;
        path += size;
    }
    return *path ? NULL : CUBBY_MOVE(parts);
}

static bool takes_method(const door_route *route, const char *method) {
    return !route->method || strcmp(route->method, method) == 0 ||
           (strcmp(route->method, "GET") == 0 && strcmp(method, "HEAD") == 0);
}

/* Sets the door whose route fits the path, and the route if it takes the method too. */
static void find_route(door_request *request, const char *method) {
    const char *path = cubby_get_string(request->head, "path", "");
    const door *const *doors = request->service->settings.doors;
    for (size_t i = 0; doors[i]; i++) {
        for (const door_route *route = doors[i]->routes; route->path; route++) {
            CUBBY_AUTO_VALUE cubby_value *parts = match_path(route->path, path);
            if (!parts) {
                continue;
            }
            request->door = doors[i];
            if (takes_method(route, method)) {
                request->route = route;
                request->state = request->service->door_states[i];
                request->parts = CUBBY_MOVE(parts);
                return;
            }
        }
    }
}

static void find_usual_token(const door_request *request, cubby_buffer *token) {
    const char *header = door_header(request, "authorization");
    const char *space = header ? strchr(header, ' ') : NULL;
    if (!space) {
        return;
    }
    cubby_text credentials = cubby_text_trim(cubby_text_of(space));
    if (strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0) {
        cubby_buffer_append_text(token, credentials);
    } else if (strncasecmp(header, "Basic ", strlen("Basic ")) == 0) {
        CUBBY_AUTO_BUFFER cubby_buffer pair = cubby_buffer_init(MAX_TOKEN_HEADER_BYTES);
        cubby_base64_decode(&pair, credentials, NULL);
        const char *colon = strchr(cubby_buffer_text(&pair).data, ':');
        cubby_buffer_append_string(token, colon ? colon + 1 : "");
    }
}

static void check_token(door_request *request) {
    const door *entered = request->door;
    CUBBY_AUTO_BUFFER cubby_buffer token = cubby_buffer_init(MAX_TOKEN_HEADER_BYTES);
    (entered && entered->find_token ? entered->find_token : find_usual_token)(request, &token);
    cubby_text given = cubby_buffer_text(&token);
    const cubby_value *tokens = request->service->tokens;
    request->by_operator = token_matches(given, cubby_get_string(tokens, TOKENS_OPERATOR, ""));
    bool by_door = entered && token_matches(given, cubby_get_string(tokens, entered->name, ""));
    request->authorised = request->by_operator || by_door;
}

int request_check(door_request *request, connection *from, cubby_error *error) {
    service *served = request->service;
    const char *method =
        request->upgrade_fd >= 0 ? DOOR_WEBSOCKET : cubby_get_string(request->head, "method", "");
    if (request->upgrade_fd < 0 && strcmp(method, DOOR_WEBSOCKET) == 0) {
        return door_refuse(request, 501, error, "that is not an HTTP method");
    }
    find_route(request, method);
    check_token(request);
    bool is_open = request->route && request->route->open;
    if (!request->authorised && !is_open) {
        served->unauthorised_total++;
        door_set_header(request, "WWW-Authenticate", "Bearer");
        request->refusal_status = 401;
        return cubby_fail(error, CUBBY_DENIED,
                          "the token is missing, wrong, or limited to another door");
    }
    if (!request->route) {
        return request->door ? door_refuse(request, 405, error, "this route takes no %s", method)
                             : cubby_fail(error, CUBBY_NOT_FOUND, "there is no such route");
    }
    if (!is_open && cubby_cancel_is_set(served->context.draining)) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "the service is stopping");
    }
    if (request->authorised && connection_admit(from, error) < 0 && !is_open) {
        served->busy_total++;
        door_set_header(request, "Retry-After", "1");
        return error->code;
    }
    return 0;
}

bool request_may_forward(const door_request *request) {
    return request->service->context.cluster && !door_header(request, FORWARDED_HEADER);
}

static int place_and_handle(door_request *request, cubby_error *error) {
    if (request->door->place && request->authorised && request_may_forward(request)) {
        CUBBY_TRY(request->door->place(request->state, request, error));
    }
    return request->answered ? 0 : request->route->handler(request->state, request, error);
}

void request_run(door_request *request) {
    cubby_error error = {0};
    int result = place_and_handle(request, &error);
    bool cut_short = result < 0 && request->answered;
    if (!request->answered) {
        if (result == 0) {
            cubby_fail(&error, CUBBY_SYSTEM, "the request was left unanswered");
        }
        request_reject(request, &error);
    }
    if (request->exchange) {
        exchange_finish(request->exchange, cut_short);
    }
}

void request_serve_websocket_take(service *served, connection *from, int fd, cubby_value *head) {
    door_request *request = request_new_take(served, head);
    if (!request) {
        close(fd);
        return;
    }
    request->upgrade_fd = fd;
    cubby_error error;
    if (request_check(request, from, &error) < 0) {
        request_reject(request, &error);
    } else {
        request_run(request);
    }
    request_free(request);
}

const cubby_value *door_head(const door_request *request) {
    return request->head;
}

const char *door_header(const door_request *request, const char *name) {
    return cubby_get_string(cubby_get(request->head, "headers"), name, NULL);
}

const char *door_part(const door_request *request, const char *name) {
    return cubby_get_string(request->parts, name, NULL);
}

const char *door_query(const door_request *request, const char *name) {
    return cubby_get_string(request->query, name, NULL);
}

bool door_is_authorised(const door_request *request) {
    return request->authorised;
}

bool door_is_operator(const door_request *request) {
    return request->by_operator;
}

cubby_wait door_wait(const door_request *request) {
    return (cubby_wait){.deadline_ms = CUBBY_NEVER, .cancel = request->cancel};
}

bool door_await_drain(const door_request *request, cubby_cancel *ended) {
    cubby_cancel *draining = request->service->context.draining;
    struct pollfd either[] = {{.fd = cubby_cancel_fd(ended), .events = POLLIN},
                              {.fd = cubby_cancel_fd(draining), .events = POLLIN}};
    /* The timeout only matters if a descriptor could not be made. */
    int timeout_ms = either[0].fd < 0 || either[1].fd < 0 ? 100 : -1;
    while (!cubby_cancel_is_set(ended) && !cubby_cancel_is_set(draining)) {
        poll(either, CUBBY_COUNT(either), timeout_ms);
    }
    return !cubby_cancel_is_set(ended);
}
