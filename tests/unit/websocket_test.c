/* Addresses, listeners, the look at a first request, and websockets. */
#include "sdk/core/file.h"
#include "sdk/net/address.h"
#include "sdk/net/listener.h"
#include "tests/unit/support/expect.h"
#include "tests/unit/support/socket_pair.h"

#include <fcntl.h>
#include <limits.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#define LONG_WAIT cubby_wait_for(60000)
#define AUTO_PAIR CUBBY_CLEANUP(socket_pair_close)

static void addresses_are_split_or_refused(void **state) {
    (void)state;
    static const char *const good[][4] = {
        {"ws://host", "host", "80", "/"},
        {"WSS://host/a?b=c", "host", "443", "/a?b=c"},
        {"ws://[::1]:5401/plugin", "::1", "5401", "/plugin"},
    };
    net_address parsed;
    for (size_t i = 0; i < CUBBY_COUNT(good); i++) {
        assert_int_equal(address_parse_url(good[i][0], &parsed, NULL), 0);
        assert_string_equal(parsed.host, good[i][1]);
        assert_string_equal(parsed.port, good[i][2]);
        assert_string_equal(parsed.target, good[i][3]);
    }
    static const char *const bad[] = {"",          "unix:",      "http://host",  "ws://",
                                      "ws://[::1", "ws://h:",    "ws://h:65536", "ws://u:p@h",
                                      "ws://h:1x", "ws://h/a b", "ws://h/\r\nA:"};
    for (size_t i = 0; i < CUBBY_COUNT(bad); i++) {
        assert_int_equal(address_parse_url(bad[i], &parsed, NULL), CUBBY_INVALID);
    }
    assert_int_equal(address_parse_listen("localhost", &parsed, NULL), CUBBY_INVALID);
    assert_int_equal(address_parse_listen(":80", &parsed, NULL), CUBBY_INVALID);
}

static void only_the_whole_token_matches(void **state) {
    (void)state;
    assert_true(token_matches(cubby_text_of("abc"), "abc"));
    assert_false(token_matches(cubby_text_of("ab"), "abc"));
    assert_false(token_matches(cubby_text_of("abcabc"), "abc"));
    assert_false(token_matches(cubby_text_of("abd"), "abc"));
    assert_false(token_matches(cubby_text_of(""), ""));
}

static int peek_sent(const char *text, bool hang_up, cubby_value **head) {
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    assert_int_equal(write(fds[0], text, strlen(text)), strlen(text));
    if (hang_up) {
        shutdown(fds[0], SHUT_WR);
    }
    int status = request_peek(fds[1], cubby_wait_for(200), head, NULL);
    char first = 0;
    assert_int_equal(read(fds[1], &first, 1), 1);
    assert_int_equal(first, text[0]);
    close(fds[0]);
    close(fds[1]);
    return status;
}

static void a_request_is_read_but_left_in_place(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *head = NULL;
    assert_int_equal(peek_sent("GET /a%20b?c=d HTTP/1.1\r\nUPGRADE:  WebSocket \r\n"
                               "A: 1\r\na: 2\r\n\r\nbody",
                               false, &head),
                     0);
    assert_string_equal(cubby_get_string(head, "path", ""), "/a%20b");
    assert_string_equal(cubby_get_string(head, "query", ""), "c=d");
    assert_string_equal(cubby_as_string(cubby_get_path(head, "headers.a"), ""), "1, 2");
    assert_true(cubby_get_bool(head, "upgrade", false));

    CUBBY_AUTO_VALUE cubby_value *huge = cubby_string_printf("GET /%040000d", 0);
    assert_int_equal(peek_sent(cubby_as_text(huge).data, false, &head), CUBBY_TOO_LARGE);
    assert_int_equal(peek_sent("GET / HTTP/1.1\r\n", false, &head), CUBBY_TIMED_OUT);
    assert_int_equal(peek_sent("GET / HTTP/1.1\r\n", true, &head), CUBBY_DISCONNECTED);
    assert_int_equal(peek_sent("\x16\x03\x01", false, &head), CUBBY_INVALID);
    assert_int_equal(peek_sent("GET /\r\n\r\n", false, &head), CUBBY_INVALID);
    assert_int_equal(peek_sent("GET / HTTP/1.1\r\nno colon\r\n\r\n", false, &head), CUBBY_INVALID);
}

static void expect_message(websocket *socket, cubby_type type, const char *text) {
    CUBBY_AUTO_VALUE cubby_value *message = NULL;
    assert_int_equal(websocket_receive(socket, LONG_WAIT, &message, NULL), 0);
    assert_int_equal(cubby_value_type(message), type);
    assert_string_equal(cubby_as_text(message).data, text);
}

static void a_unix_path_may_be_long_and_is_private(void **state) {
    (void)state;
    char top[] = "/tmp/cubby-socket-XXXXXX";
    assert_non_null(mkdtemp(top));
    char folder[256];
    char address[300];
    snprintf(folder, sizeof folder, "%s/箱%0200d", top, 0);
    snprintf(address, sizeof address, "unix:%s/s", folder);
    assert_int_equal(mkdir(folder, 0700), 0);

    int fd = -1;
    int second_fd = -1;
    struct stat status;
    CUBBY_AUTO_BUFFER cubby_buffer real = cubby_buffer_init(PATH_MAX);
    assert_int_equal(listener_open(address, &fd, NULL), 0);
    assert_int_equal(listener_address(fd, &real, NULL), 0);
    assert_string_equal(real.data, address);
    assert_int_equal(stat(address + 5, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_true(listener_open(address, &second_fd, NULL) < 0);
    close(fd);

    /* The file that is left behind does not stand in the way. */
    AUTO_PAIR socket_pair pair;
    CUBBY_AUTO_VALUE cubby_value *headers = CUBBY_OBJECT_OF({"X-Token", cubby_string("t")});
    websocket_options options = {.headers = headers};
    assert_int_equal(socket_pair_open(&pair, address, &options, NULL, NULL), 0);
    assert_string_equal(cubby_as_text(cubby_get_path(pair.head, "headers.x-token")).data, "t");
    assert_int_equal(websocket_send(pair.client, false, cubby_text_of("hi"), LONG_WAIT, NULL), 0);
    expect_message(pair.server, CUBBY_STRING, "hi");
    assert_int_equal(unlink(address + 5) | rmdir(folder) | rmdir(top), 0);
}

static void a_subprotocol_needs_both_sides(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"a.v1", "a.v1", "a.v1"}, {NULL, "a.v1", ""}, {"a.v1", NULL, ""}, {"a.v1", "a", ""}};
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        AUTO_PAIR socket_pair pair;
        assert_int_equal(socket_pair_open(&pair, "127.0.0.1:0", &(websocket_options){cases[i][0]},
                                          &(websocket_options){cases[i][1]}, NULL),
                         0);
        assert_string_equal(websocket_subprotocol(pair.client), cases[i][2]);
        assert_string_equal(websocket_subprotocol(pair.server), cases[i][2]);
    }
}

static void what_was_sent_arrives_before_the_close(void **state) {
    (void)state;
    AUTO_PAIR socket_pair pair;
    websocket_options small = {.max_receive_bytes = 4};
    assert_int_equal(socket_pair_open(&pair, "127.0.0.1:0", &small, &small, NULL), 0);
    websocket *ends[] = {pair.client, pair.server};
    CUBBY_AUTO_VALUE cubby_value *message = NULL;
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(websocket_send(ends[i], false, cubby_text_of(""), LONG_WAIT, NULL), 0);
        assert_int_equal(websocket_send(ends[i], true, cubby_text_of("12345"), LONG_WAIT, NULL), 0);
        assert_int_equal(websocket_send(ends[i], true, cubby_text_of("1234"), LONG_WAIT, NULL), 0);
        if (i == 1) {
            websocket_close(ends[i], 4000, "enough");
        }
        expect_message(ends[!i], CUBBY_STRING, "");
        assert_int_equal(websocket_receive(ends[!i], LONG_WAIT, &message, NULL), CUBBY_TOO_LARGE);
        expect_message(ends[!i], CUBBY_BYTES, "1234");
    }
    cubby_error error;
    assert_int_equal(websocket_receive(pair.client, LONG_WAIT, &message, &error),
                     CUBBY_DISCONNECTED);
    expect_text_holds(error.message, "4000 enough");
    assert_true(cubby_cancel_is_set(websocket_ended(pair.server)));
}

static void a_sender_waits_for_a_reader_that_is_behind(void **state) {
    (void)state;
    enum {
        SIZE = 50000,
        AT_MOST = 2000
    };
    AUTO_PAIR socket_pair pair;
    assert_int_equal(socket_pair_open(&pair, "127.0.0.1:0", NULL, NULL, NULL), 0);
    websocket *ends[] = {pair.client, pair.server};
    for (size_t side = 0; side < 2; side++) {
        int sent = 0;
        for (int status = 0; status == 0 && sent < AT_MOST; sent += status == 0) {
            CUBBY_AUTO_VALUE cubby_value *text = cubby_string_printf("%-*d", SIZE, sent);
            status =
                websocket_send(ends[side], false, cubby_as_text(text), cubby_wait_for(300), NULL);
            assert_true(status == 0 || status == CUBBY_TIMED_OUT);
        }
        assert_in_range(sent, 1, AT_MOST - 1);
        for (int i = 0; i < sent; i++) {
            CUBBY_AUTO_VALUE cubby_value *text = cubby_string_printf("%-*d", SIZE, i);
            expect_message(ends[!side], CUBBY_STRING, cubby_as_text(text).data);
        }
    }
}

static void a_failed_dial_names_its_cause(void **state) {
    (void)state;
    websocket_loop *loop = NULL;
    websocket *socket = NULL;
    int fd = -1;
    cubby_error error;
    CUBBY_AUTO_BUFFER cubby_buffer url = cubby_buffer_init(100);
    cubby_buffer_append_string(&url, "ws://");
    assert_int_equal(websocket_loop_new(&loop, NULL), 0);
    assert_int_equal(listener_open("127.0.0.1:0", &fd, NULL), 0);
    assert_int_equal(listener_address(fd, &url, NULL), 0);
    assert_int_equal(websocket_connect(loop, url.data, NULL, cubby_wait_for(100), &socket, &error),
                     CUBBY_TIMED_OUT);
    expect_text_holds(error.message, "handshake");

    close(fd);
    assert_int_equal(websocket_connect(loop, url.data, NULL, LONG_WAIT, &socket, &error),
                     CUBBY_UNAVAILABLE);
    expect_text_holds(error.message, url.data + 5);
    expect_text_holds(error.message, "nothing answers");
    assert_int_equal(websocket_connect(loop, "unix:/dev/null", NULL, LONG_WAIT, &socket, &error),
                     CUBBY_UNAVAILABLE);
    expect_text_holds(error.message, "nothing answers");
    assert_int_equal(websocket_connect(loop, "unix:/absent/s", NULL, LONG_WAIT, &socket, &error),
                     CUBBY_UNAVAILABLE);
    expect_text_holds(error.message, "/absent/s: No such file");
    websocket_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_are_split_or_refused),
        cmocka_unit_test(only_the_whole_token_matches),
        cmocka_unit_test(a_request_is_read_but_left_in_place),
        cmocka_unit_test(a_unix_path_may_be_long_and_is_private),
        cmocka_unit_test(a_subprotocol_needs_both_sides),
        cmocka_unit_test(what_was_sent_arrives_before_the_close),
        cmocka_unit_test(a_sender_waits_for_a_reader_that_is_behind),
        cmocka_unit_test(a_failed_dial_names_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
