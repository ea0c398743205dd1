/* A door that uses every way of reading a request and of answering one. */
#include "box/service/status_routes.h"

#include <stdatomic.h>

static atomic_int leavers;

static int echo_json(void *state, door_request *request, cubby_error *error) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *body = NULL;
    CUBBY_TRY(door_read_json(request, &body, error));
    CUBBY_AUTO_VALUE cubby_value *answer = CUBBY_OBJECT_OF(
        {"name", cubby_string(door_part(request, "name"))},
        {"rest", cubby_string(door_part(request, "rest"))},
        {"q", cubby_string(door_query(request, "q"))}, {"body", cubby_value_ref(body)});
    return door_reply_json(request, 200, answer, error);
}

static int count_piece(void *sizes, const char *field, cubby_text piece, cubby_error *error) {
    (void)error;
    cubby_object_set_take(sizes, field,
                          cubby_int(cubby_get_int(sizes, field, 0) + (int64_t)piece.size));
    return 0;
}

static int measure_form(void *state, door_request *request, cubby_error *error) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *sizes = cubby_object();
    CUBBY_TRY(door_read_form(request, count_piece, sizes, error));
    return door_reply_json(request, 200, sizes, error);
}

static int send_blocks(void *state, door_request *request, cubby_error *error) {
    (void)state;
    static const char block[1 << 16];
    int64_t count = strtoll(door_part(request, "count"), NULL, 10);
    CUBBY_TRY(door_reply_stream(request, 200, NULL, count * (int64_t)sizeof block, error));
    while (count-- > 0) {
        CUBBY_TRY(door_write(request, (cubby_text){block, sizeof block}, error));
    }
    return 0;
}

/* One event, and another after a pause, unless the client leaves first. */
static int send_events(void *state, door_request *request, cubby_error *error) {
    (void)state;
    CUBBY_TRY(door_reply_stream(request, 200, "text/event-stream", -1, error));
    CUBBY_TRY(door_write(request, cubby_text_of("data: 1\n"), error));
    int64_t pause_ms = strtoll(door_part(request, "pause"), NULL, 10);
    if (cubby_wait_sleep(door_wait(request), pause_ms, "the pause", error) < 0) {
        leavers++;
        return error->code;
    }
    return door_write(request, cubby_text_of("data: 2\n"), error);
}

static int refuse_at_once(void *state, door_request *request, cubby_error *error) {
    (void)state;
    return door_refuse(request, 422, error, "not today");
}

static int echo_message(void *state, door_request *request, cubby_error *error) {
    (void)state;
    websocket *socket = NULL;
    CUBBY_TRY(door_upgrade(request, &(websocket_options){0}, &socket, error));
    CUBBY_AUTO_VALUE cubby_value *message = NULL;
    if (websocket_receive(socket, door_wait(request), &message, error) == 0) {
        websocket_send(socket, false, cubby_as_text(message), door_wait(request), error);
    }
    websocket_free(socket);
    return 0;
}

static cubby_value *shape_refusal(int status, const cubby_error *error) {
    return CUBBY_OBJECT_OF({"status", cubby_int(status)}, {"detail", cubby_string(error->message)});
}

static cubby_value *gather_metrics(void *state) {
    (void)state;
    return CUBBY_OBJECT_OF({"leavers_total", cubby_int(leavers)});
}

static const door_route routes[] = {
    {"POST", "/json/{name}/{rest...}", echo_json},
    {"POST", "/form", measure_form},
    {"GET", "/blocks/{count}", send_blocks},
    {"GET", "/events/{pause}", send_events},
    {"POST", "/refuse", refuse_at_once},
    {DOOR_WEBSOCKET, "/echo", echo_message},
    {0},
};

static const door echo_door = {
    .name = "echo", .routes = routes, .refusal = shape_refusal, .metrics = gather_metrics};

const door *const all_doors[] = {&status_routes, &echo_door, NULL};
