/* The action RPC between two real links, in both encodings. */
#include "sdk/net/rpc_state.h"
#include "tests/unit/support/expect.h"
#include "tests/unit/support/socket_pair.h"

#include <cubby/run.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <string.h>

#include <cmocka.h>

#define LONG_WAIT cubby_wait_for(60000)
#define SHORT_WAIT cubby_wait_for(50)
#define ORDINARY_CALLS 120

typedef struct fixture {
    socket_pair pair;
    websocket *server_socket;
    rpc *client;
    rpc *server;
    cubby_cancel *released; /* Lets `hold` answer. */
    atomic_int held;
    atomic_int cancelled;
    atomic_int sent;
} fixture;

static void count_await(const atomic_int *count, int expected) {
    cubby_wait wait = LONG_WAIT;
    while (*count < expected) {
        assert_int_equal(cubby_wait_sleep(wait, 1, "a count", NULL), 0);
    }
}

static int hold(fixture *test, rpc_request *request, cubby_error *error) {
    test->held++;
    cubby_wait wait = {CUBBY_NEVER, rpc_request_cancel(request)};
    while (!cubby_cancel_is_set(test->released)) {
        if (cubby_wait_sleep(wait, 20, "the test", error) < 0) {
            test->cancelled++;
            return error->code;
        }
    }
    return 0;
}

static cubby_value *filler_new(size_t size) {
    cubby_buffer bytes = cubby_buffer_init(size);
    memset(cubby_buffer_extend(&bytes, size), 'x', size);
    return CUBBY_OBJECT_OF({"file", cubby_bytes_take(&bytes)});
}

static int count_out(fixture *test, rpc_request *request, cubby_error *error) {
    const cubby_value *data = rpc_request_data(request);
    rpc_request_stream(request);
    for (int64_t i = 0; i < cubby_get_int(data, "to", 0); i++) {
        size_t size = i % 3 == 0 ? (size_t)cubby_get_int(data, "every_third", 0) : 0;
        CUBBY_AUTO_VALUE cubby_value *item =
            CUBBY_OBJECT_OF({"i", cubby_int(i)}, {"filler", size ? filler_new(size) : NULL});
        if (rpc_request_send(request, item, cubby_wait_forever(), error) < 0) {
            test->cancelled += error->code == CUBBY_CANCELLED;
            return error->code;
        }
        test->sent++;
    }
    return cubby_get_bool(data, "fail", false) ? cubby_fail(error, CUBBY_LIMIT, "ran out") : 0;
}

static int handle(void *user, rpc_request *request, cubby_value **reply, cubby_error *error) {
    const char *action = rpc_request_action(request);
    const cubby_value *data = rpc_request_data(request);
    if (strcmp(action, "hold") == 0) {
        return hold(user, request, error);
    }
    if (strcmp(action, "count") == 0) {
        return count_out(user, request, error);
    }
    if (strcmp(action, "refuse") == 0) {
        return rpc_request_fail(request, cubby_get_text(data, "message"), data);
    }
    if (strcmp(action, "ask_back") == 0) {
        return rpc_ask(rpc_request_link(request), "echo", data, LONG_WAIT, reply, error);
    }
    *reply = strcmp(action, "fill") == 0      ? filler_new((size_t)cubby_get_int(data, "size", 0))
             : strcmp(action, "context") == 0 ? cubby_value_ref(rpc_request_context(request))
                                              : cubby_value_ref(data);
    return 0;
}

/* A test's own state is a subprotocol, or NULL for JSON. */
static fixture *fixture_open(const char *subprotocol, websocket_options client,
                             websocket_options server, size_t max_requests) {
    fixture *test = calloc(1, sizeof *test);
    test->released = cubby_cancel_new(NULL);
    client.subprotocol = server.subprotocol = subprotocol;
    rpc_options options = {handle, test, max_requests, .carry_codes = true};
    assert_int_equal(socket_pair_open(&test->pair, "127.0.0.1:0", &client, &server, NULL), 0);
    test->server_socket = test->pair.server;
    assert_int_equal(rpc_open_take(CUBBY_MOVE(test->pair.client), &options, &test->client, NULL),
                     0);
    assert_int_equal(rpc_open_take(CUBBY_MOVE(test->pair.server), &options, &test->server, NULL),
                     0);
    return test;
}

static void fixture_close(fixture **test) {
    rpc_free((*test)->client);
    rpc_free((*test)->server);
    socket_pair_close(&(*test)->pair);
    cubby_cancel_free((*test)->released);
    free(*test);
}

#define AUTO_FIXTURE CUBBY_CLEANUP(fixture_close)
#define PLAIN ((websocket_options){0})

static cubby_call *start_take(fixture *test, const char *action, cubby_value *data) {
    cubby_call *call = NULL;
    assert_int_equal(rpc_call_start(test->client, action, data, NULL, LONG_WAIT, &call, NULL), 0);
    cubby_value_free(data);
    return call;
}

static void expect_alive(fixture *test) {
    assert_int_equal(rpc_ask(test->client, "echo", NULL, LONG_WAIT, NULL, NULL), 0);
}

static void values_and_contexts_cross_in_both_directions(void **state) {
    AUTO_FIXTURE fixture *test = fixture_open(*state, PLAIN, PLAIN, 0);
    CUBBY_AUTO_VALUE cubby_value *data = CUBBY_OBJECT_OF(
        {"text", cubby_string_text((cubby_text){"箱\0😀", 8})}, {"file", cubby_bytes("\xff\0", 2)});
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_AUTO_VALUE cubby_value *file = NULL;
    assert_int_equal(rpc_ask(test->client, "ask_back", data, LONG_WAIT, &reply, NULL), 0);
    assert_true(cubby_value_equals(cubby_get(reply, "text"), cubby_get(data, "text")));
    assert_int_equal(cubby_value_type(cubby_get(reply, "file")),
                     *state ? CUBBY_BYTES : CUBBY_STRING);
    assert_int_equal(cubby_value_to_bytes(cubby_get(reply, "file"), &file, NULL), 0);
    assert_true(cubby_value_equals(file, cubby_get(data, "file")));

    CUBBY_AUTO_VALUE cubby_value *context = CUBBY_OBJECT_OF({"tenant", cubby_int(4)});
    CUBBY_AUTO_VALUE cubby_value *seen = NULL;
    CUBBY_AUTO_CALL cubby_call *call = NULL;
    assert_int_equal(rpc_call_start(test->client, "context", NULL, context, LONG_WAIT, &call, NULL),
                     0);
    assert_int_equal(cubby_call_finish(call, LONG_WAIT, &seen, NULL), 0);
    assert_true(cubby_value_equals(seen, context));
    assert_int_equal(cubby_call_finish(call, LONG_WAIT, NULL, NULL), CUBBY_INVALID);
}

static void a_long_refusal_is_kept_whole(void **state) {
    AUTO_FIXTURE fixture *test = fixture_open(*state, PLAIN, PLAIN, 0);
    CUBBY_AUTO_CALL cubby_call *call =
        start_take(test, "refuse", CUBBY_OBJECT_OF({"message", cubby_string_printf("%05000d", 1)}));
    assert_int_equal(cubby_call_finish(call, LONG_WAIT, NULL, NULL), CUBBY_REMOTE);
    assert_int_equal(cubby_get_text(cubby_call_failure(call), "message").size, 5000);
    assert_non_null(cubby_get_path(cubby_call_failure(call), "data.message"));
}

static void a_call_outlives_a_wait_that_ends(void **state) {
    AUTO_FIXTURE fixture *test = fixture_open(*state, PLAIN, PLAIN, 0);
    CUBBY_AUTO_CALL cubby_call *call = start_take(test, "hold", NULL);
    cubby_error error;
    assert_int_equal(cubby_call_finish(call, SHORT_WAIT, NULL, &error), CUBBY_TIMED_OUT);
    expect_text_holds(error.message, "hold");

    cubby_cancel *cancel = cubby_cancel_new(NULL);
    cubby_cancel_set(cancel);
    assert_int_equal(cubby_call_finish(call, (cubby_wait){CUBBY_NEVER, cancel}, NULL, NULL),
                     CUBBY_CANCELLED);
    cubby_cancel_free(cancel);

    CUBBY_AUTO_CALL cubby_call *quick = start_take(test, "echo", NULL);
    size_t index = 0;
    cubby_call *calls[] = {NULL, call, quick};
    assert_int_equal(cubby_call_wait_any(calls, 3, LONG_WAIT, &index, NULL), 0);
    assert_int_equal(index, 2);
    cubby_cancel_set(test->released);
    assert_int_equal(cubby_call_finish(call, LONG_WAIT, NULL, NULL), 0);
    assert_int_equal(test->cancelled, 0);
}

static void freeing_a_call_cancels_its_handler(void **state) {
    AUTO_FIXTURE fixture *test = fixture_open(*state, PLAIN, PLAIN, 0);
    cubby_call_free(start_take(test, "hold", NULL));
    cubby_call *stream = start_take(test, "count", CUBBY_OBJECT_OF({"to", cubby_int(1000)}));
    count_await(&test->sent, 8);
    cubby_call_free(stream);
    count_await(&test->cancelled, 2);
    expect_alive(test);
}

/* Another thread delivers the small ones. */
static void small_items_do_not_pass_large_ones(void **state) {
    AUTO_FIXTURE fixture *test = fixture_open(*state, PLAIN, PLAIN, 0);
    CUBBY_AUTO_CALL cubby_call *stream = start_take(
        test, "count", CUBBY_OBJECT_OF({"to", cubby_int(60)}, {"every_third", cubby_int(70000)}));
    for (int64_t i = 0; i < 60; i++) {
        CUBBY_AUTO_VALUE cubby_value *item = NULL;
        assert_int_equal(cubby_call_next(stream, LONG_WAIT, &item, NULL), 1);
        assert_int_equal(cubby_get_int(item, "i", -1), i);
    }
    assert_int_equal(cubby_call_next(stream, LONG_WAIT, NULL, NULL), 0);
}

static void a_stream_waits_for_its_reader(void **state) {
    AUTO_FIXTURE fixture *test = fixture_open(*state, PLAIN, PLAIN, 0);
    CUBBY_AUTO_CALL cubby_call *call = start_take(
        test, "count", CUBBY_OBJECT_OF({"to", cubby_int(100)}, {"fail", cubby_bool(true)}));
    count_await(&test->sent, 8);
    expect_alive(test);
    for (int i = 0; i < 100; i++) {
        assert_in_range(test->sent, 0, i + 8);
        CUBBY_AUTO_VALUE cubby_value *item = NULL;
        assert_int_equal(cubby_call_next(call, LONG_WAIT, &item, NULL), 1);
        assert_int_equal(cubby_get_int(item, "i", -1), i);
    }
    cubby_error error;
    assert_int_equal(cubby_call_next(call, LONG_WAIT, NULL, &error), CUBBY_LIMIT);
    assert_string_equal(error.message, "ran out");

    CUBBY_AUTO_CALL cubby_call *empty = start_take(test, "count", NULL);
    assert_int_equal(cubby_call_next(empty, LONG_WAIT, NULL, NULL), 0);
    assert_int_equal(cubby_call_next(empty, LONG_WAIT, NULL, NULL), 0);
}

static void a_full_link_keeps_room_for_cancel_checks(void **state) {
    AUTO_FIXTURE fixture *test = fixture_open(*state, PLAIN, PLAIN, 0);
    cubby_call *calls[ORDINARY_CALLS];
    for (size_t i = 0; i < ORDINARY_CALLS; i++) {
        calls[i] = start_take(test, "hold", NULL);
    }
    count_await(&test->held, ORDINARY_CALLS);
    cubby_error error;
    assert_int_equal(rpc_ask(test->client, "echo", NULL, SHORT_WAIT, NULL, &error),
                     CUBBY_TIMED_OUT);
    assert_int_equal(rpc_ask(test->client, "run_get", NULL, LONG_WAIT, NULL, NULL), 0);

    /* Replies make room even before they are read. */
    cubby_cancel_set(test->released);
    expect_alive(test);
    for (size_t i = 0; i < ORDINARY_CALLS; i++) {
        assert_int_equal(cubby_call_finish(calls[i], LONG_WAIT, NULL, NULL), 0);
        cubby_call_free(calls[i]);
    }
}

static void a_busy_server_refuses_but_answers_pings(void **state) {
    AUTO_FIXTURE fixture *test = fixture_open(*state, PLAIN, PLAIN, 1);
    CUBBY_AUTO_CALL cubby_call *call = start_take(test, "hold", NULL);
    assert_int_equal(rpc_ask(test->client, "echo", NULL, LONG_WAIT, NULL, NULL), CUBBY_BUSY);
    assert_int_equal(rpc_ask(test->client, "__ping", NULL, LONG_WAIT, NULL, NULL), 0);
    cubby_cancel_set(test->released);
    assert_int_equal(cubby_call_finish(call, LONG_WAIT, NULL, NULL), 0);
    expect_alive(test);
}

/* 800 KiB fits 1 MiB as it is, but not as base64. */
static void a_peers_small_limit_fails_the_call_and_not_the_link(void **state) {
    const websocket_options takes = {.max_receive_bytes = 1 << 20};
    const websocket_options knows = {.max_send_bytes = 1 << 20};
    const websocket_options senders[] = {PLAIN, knows};
    for (size_t i = 0; i < CUBBY_COUNT(senders); i++) {
        AUTO_FIXTURE fixture *test = fixture_open(*state, takes, senders[i], 0);
        const int64_t sizes[] = {800 << 10, 1 << 20};
        for (size_t k = 0; k < CUBBY_COUNT(sizes); k++) {
            CUBBY_AUTO_CALL cubby_call *call =
                start_take(test, "fill", CUBBY_OBJECT_OF({"size", cubby_int(sizes[k])}));
            cubby_error error = {.message = "1048576"};
            assert_int_equal(cubby_call_finish(call, LONG_WAIT, NULL, &error),
                             *state && k == 0 ? 0 : CUBBY_TOO_LARGE);
            expect_text_holds(error.message, "1048576");
            expect_alive(test);
        }
    }
}

static void a_message_over_the_limit_is_not_sent(void **state) {
    AUTO_FIXTURE fixture *test = fixture_open(*state, PLAIN, PLAIN, 0);
    CUBBY_AUTO_VALUE cubby_value *data = filler_new(CUBBY_MAX_MESSAGE_BYTES);
    assert_int_equal(rpc_ask(test->client, "echo", data, LONG_WAIT, NULL, NULL), CUBBY_TOO_LARGE);
    expect_alive(test);
}

static void a_lost_link_fails_calls_and_cancels_handlers(void **state) {
    AUTO_FIXTURE fixture *test = fixture_open(*state, PLAIN, PLAIN, 0);
    CUBBY_AUTO_CALL cubby_call *call = start_take(test, "hold", NULL);
    count_await(&test->held, 1);
    websocket_close(test->server_socket, 1001, "going away");
    cubby_error error;
    assert_int_equal(cubby_call_finish(call, LONG_WAIT, NULL, &error), CUBBY_DISCONNECTED);
    expect_text_holds(error.message, "1001 going away");
    assert_int_equal(rpc_ask(test->client, "echo", NULL, LONG_WAIT, NULL, NULL),
                     CUBBY_DISCONNECTED);
    count_await(&test->cancelled, 1);
}

static void a_drained_link_has_answered_all_it_began(void **state) {
    AUTO_FIXTURE fixture *test = fixture_open(*state, PLAIN, PLAIN, 0);
    CUBBY_AUTO_CALL cubby_call *call = start_take(test, "hold", NULL);
    count_await(&test->held, 1);
    assert_int_equal(rpc_drain(test->server, SHORT_WAIT, NULL), CUBBY_TIMED_OUT);
    assert_int_equal(rpc_ask(test->client, "echo", NULL, LONG_WAIT, NULL, NULL), CUBBY_UNAVAILABLE);
    cubby_cancel_set(test->released);
    assert_int_equal(rpc_drain(test->server, LONG_WAIT, NULL), 0);
    rpc_close(test->server);
    assert_int_equal(cubby_call_finish(call, LONG_WAIT, NULL, NULL), 0);
}

static void *ask_many(void *link) {
    for (int i = 0; i < 50; i++) {
        CUBBY_AUTO_VALUE cubby_value *data =
            CUBBY_OBJECT_OF({"id", cubby_string_printf("%p %*d", (void *)&i, i % 7 * 4000, i)});
        CUBBY_AUTO_VALUE cubby_value *reply = NULL;
        if (rpc_ask(link, "ask_back", data, LONG_WAIT, &reply, NULL) < 0 ||
            !cubby_value_equals(reply, data)) {
            return link;
        }
    }
    return NULL;
}

static void many_threads_on_both_sides_get_their_own_replies(void **state) {
    AUTO_FIXTURE fixture *test = fixture_open(*state, PLAIN, PLAIN, 0);
    pthread_t threads[8];
    for (size_t i = 0; i < CUBBY_COUNT(threads); i++) {
        rpc *link = i % 2 ? test->client : test->server;
        assert_int_equal(pthread_create(&threads[i], NULL, ask_many, link), 0);
    }
    for (size_t i = 0; i < CUBBY_COUNT(threads); i++) {
        void *failed = NULL;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
}

static size_t threads_of(rpc *link) {
    CUBBY_LOCK(&link->mutex);
    return link->thread_count;
}

static void the_threads_of_a_rush_end_after_it(void **state) {
    AUTO_FIXTURE fixture *test = fixture_open(*state, PLAIN, PLAIN, 0);
    cubby_call *calls[40];
    for (size_t i = 0; i < CUBBY_COUNT(calls); i++) {
        calls[i] = start_take(test, "hold", NULL);
    }
    count_await(&test->held, CUBBY_COUNT(calls));
    assert_true(threads_of(test->server) > CUBBY_COUNT(calls));
    cubby_cancel_set(test->released);
    for (size_t i = 0; i < CUBBY_COUNT(calls); i++) {
        CUBBY_AUTO_CALL cubby_call *call = calls[i];
        assert_int_equal(cubby_call_finish(call, LONG_WAIT, NULL, NULL), 0);
    }
    for (cubby_wait wait = LONG_WAIT; threads_of(test->server) > 10;) {
        assert_int_equal(cubby_wait_sleep(wait, 5, "fewer threads", NULL), 0);
        assert_int_equal(rpc_ask(test->client, "hold", NULL, wait, NULL, NULL), 0);
    }
    expect_alive(test);
}

#define IN_BOTH(test)                                         \
    {#test " (JSON)", test}, {                                \
#test " (msgpack)", test, NULL, NULL, RPC_SUBPROTOCOL \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_BOTH(values_and_contexts_cross_in_both_directions),
        IN_BOTH(a_long_refusal_is_kept_whole),
        IN_BOTH(a_call_outlives_a_wait_that_ends),
        IN_BOTH(freeing_a_call_cancels_its_handler),
        IN_BOTH(small_items_do_not_pass_large_ones),
        IN_BOTH(a_stream_waits_for_its_reader),
        IN_BOTH(a_full_link_keeps_room_for_cancel_checks),
        IN_BOTH(a_busy_server_refuses_but_answers_pings),
        IN_BOTH(a_peers_small_limit_fails_the_call_and_not_the_link),
        IN_BOTH(a_message_over_the_limit_is_not_sent),
        IN_BOTH(a_lost_link_fails_calls_and_cancels_handlers),
        IN_BOTH(a_drained_link_has_answered_all_it_began),
        IN_BOTH(many_threads_on_both_sides_get_their_own_replies),
        cmocka_unit_test(the_threads_of_a_rush_end_after_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
