/* Downloads, their guard, and the choice of a proxy. Every request goes to a server of the test's.
 */
#include "tests/unit/support/canned_server.h"
#include "tests/unit/support/expect.h"
#include "tools/http/download.h"
#include "tools/http/route.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define END "\r\n\r\n"
#define HELLO(headers) "HTTP/1.1 200 OK\r\n" headers "Content-Length: 5" END "hello"
#define STATUS(number) "HTTP/1.1 " #number " No\r\nContent-Length: 0" END
#define GO_TO(place) "HTTP/1.1 302 Go\r\nLocation: " place "\r\nContent-Length: 0" END

static int forget_proxies(void **state) {
    (void)state;
    static const char *const names[] = {"http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY",
                                        "all_proxy",  "ALL_PROXY",  "no_proxy",    "NO_PROXY"};
    for (size_t i = 0; i < CUBBY_COUNT(names); i++) {
        unsetenv(names[i]);
    }
    return 0;
}

static int collect(void *user, cubby_text piece, cubby_error *error) {
    (void)error;
    return cubby_buffer_append_text(user, piece);
}

/* `words` are the file, or a part of the failure's message. */
static void expect_download(canned *server, const char *url, const char *home, int code,
                            const char *words) {
    CUBBY_AUTO_BUFFER cubby_buffer got = cubby_buffer_init(100);
    CUBBY_AUTO_VALUE cubby_value *headers = CUBBY_ARRAY_OF(cubby_string("Key: token"));
    http_request request = {
        "the link",      url,         0, cubby_wait_for(60000), .headers = headers,
        .sink = collect, .user = &got};
    cubby_error error = {0};
    assert_int_equal(http_download(&server->client, &request, home, &error), code);
    expect_text_holds(code ? error.message : got.data, words);
    assert_null(strstr(error.message, "secret"));
    assert_true(got.size == 0 || code == 0 || code == CUBBY_UNAVAILABLE);
}

static void only_a_whole_file_is_a_success(void **state) {
    (void)state;
    static const struct {
        const char *answers[2];
        int code;
        const char *words;
    } rows[] = {
        {{GO_TO("/on"), HELLO("")}, 0, "hello"},
        {{HELLO("Content-Type: text/html\r\ncontent-disposition: attachment\r\n")}, 0, "hello"},
        {{HELLO("Content-Type: TEXT/HTML; charset=utf-8\r\n")}, CUBBY_NOT_FOUND, "sign-in page"},
        {{STATUS(403)}, CUBBY_NOT_FOUND, "status 403"},
        {{STATUS(206)}, CUBBY_NOT_FOUND, "status 206"},
        {{STATUS(302)}, CUBBY_NOT_FOUND, "status 302"},
        {{STATUS(429)}, CUBBY_UNAVAILABLE, "status 429"},
        {{STATUS(502)}, CUBBY_UNAVAILABLE, "status 502"},
        {{GO_TO("/again")}, CUBBY_NOT_FOUND, "more than 5 redirects"},
        {{GO_TO("file:///secret")}, CUBBY_INVALID, "URL is not valid"},
        {{"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 9" END "half"},
         CUBBY_UNAVAILABLE,
         "before its reply was complete"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        canned server = {END, {rows[i].answers[0], rows[i].answers[1]}};
        canned_open(&server);
        expect_download(&server, server.url, server.url, rows[i].code, rows[i].words);
        canned_close(&server);
        expect_text_holds(server.heard, "Key: token\r\n");
    }
}

static void a_private_address_is_not_dialled_however_it_is_written(void **state) {
    (void)state;
    static const char *const hosts[] = {"127.0.0.2", "2130706434", "0x7f.2", "[::ffff:127.0.0.2]",
                                        "files.localhost"};
    canned other = {END, {HELLO("")}};
    canned_open(&other);
    for (size_t i = 0; i < CUBBY_COUNT(hosts); i++) {
        char url[100], answer[200];
        snprintf(url, sizeof url, "http://%s:%d/secret", hosts[i], other.port);
        snprintf(answer, sizeof answer, GO_TO("%s"), url);
        canned home = {END, {answer}};
        canned_open(&home);
        expect_download(&home, url, home.url, CUBBY_INVALID, "not a public address");
        expect_download(&home, home.url, home.url, CUBBY_INVALID, "not a public address");
        canned_close(&home);
    }
    canned_close(&other);
    assert_int_equal(other.connections, 0);
}

static void a_kept_connection_does_not_get_round_the_guard(void **state) {
    (void)state;
    canned server = {END, {HELLO("")}};
    canned_open(&server);
    char home[64];
    snprintf(home, sizeof home, "ws://127.0.0.2:%d", server.port);
    expect_download(&server, server.url, home, 0, "hello");
    expect_download(&server, server.url, NULL, CUBBY_INVALID, "not a public address");
    snprintf(home, sizeof home, "https://127.0.0.2:%d", server.port);
    expect_download(&server, server.url, home, CUBBY_INVALID, "not a public address");
    canned_close(&server);
    assert_int_equal(server.requests, 1);
}

static void another_origin_gets_no_header_and_cannot_lead_back_home(void **state) {
    (void)state;
    canned home = {END, {GO_TO("http://files.invalid/a")}};
    canned_open(&home);
    char back[200];
    snprintf(back, sizeof back, GO_TO("%s"), home.url);
    canned proxy = {END, {HELLO(""), back}};
    canned_open(&proxy);
    setenv("HTTP_PROXY", proxy.url, 1);
    setenv("NO_PROXY", "127.0.0.2", 1);
    expect_download(&home, home.url, home.url, 0, "hello");
    expect_download(&home, home.url, home.url, CUBBY_INVALID, "not a public address");
    unsetenv("NO_PROXY");
    expect_download(&home, home.url, NULL, CUBBY_INVALID, "not a public address");
    canned_close(&home);
    canned_close(&proxy);
    assert_int_equal(home.requests, 2);
    assert_int_equal(proxy.requests, 2);
    expect_text_holds(proxy.heard, "GET http://files.invalid/a HTTP/1.1\r\n");
    assert_null(strstr(proxy.heard, "token"));
}

/* None of these needs the resolver. */
static void a_proxy_is_given_no_private_address_or_local_name(void **state) {
    (void)state;
    static const char *const closed[] = {
        "10.0.0.1",    "10.0.0.1.",     "10.1",           "012.0.0.1",         "167772161",
        "0xa.0.0.0x1", "[::1]",         "[fe80::1%25lo]", "[::ffff:10.0.0.1]", "localhost.",
        "a.localhost", "intranet",      "a.internal",     "a.local",           "a.home.arpa",
        "１０.0.0.１", "a.localhost..", "10。0.0.a"};
    for (size_t i = 0; i < CUBBY_COUNT(closed); i++) {
        assert_string_equal(route_allows_name(closed[i]) ? closed[i] : "", "");
    }
    assert_true(route_allows_name("11.0.0.1"));
    assert_true(route_allows_name("[2400::1]"));
}

static void the_usual_variables_choose_the_proxy(void **state) {
    static const struct {
        const char *variables[2][2], *url, *proxy;
    } rows[] = {
        {{{"https_proxy", "p"}}, "https://a.test", "p"},
        {{{"https_proxy", "p"}}, "http://a.test"},
        {{{"HTTPS_PROXY", "P"}, {"https_proxy", "p"}}, "https://a.test", "p"},
        {{{"HTTP_PROXY", "P"}, {"http_proxy", ""}}, "http://a.test", "P"},
        {{{"ALL_PROXY", "P"}}, "https://a.test", "P"},
        {{{"all_proxy", "all"}, {"HTTP_PROXY", "P"}}, "http://a.test", "P"},
        {{{"all_proxy", "p"}}, "http://LocalHost:1"},
        {{{"all_proxy", "p"}}, "http://127.0.0.1"},
        {{{"all_proxy", "p"}}, "http://[::1]"},
        {{{"all_proxy", "p"}, {"no_proxy", "*"}}, "http://a.test"},
        {{{"all_proxy", "p"}, {"NO_PROXY", " x, .A.test,"}}, "http://b.a.test."},
        {{{"all_proxy", "p"}, {"no_proxy", "*.a.test"}}, "http://b.a.test"},
        {{{"all_proxy", "p"}, {"no_proxy", "a.test,.,"}}, "http://ba.test", "p"},
        {{{"all_proxy", "p"}, {"no_proxy", "x 10.0.0.0/8"}}, "http://10.2.3.4"},
        {{{"all_proxy", "p"}, {"no_proxy", "3.4,10.0.0.0/16,10.2.3.4/99"}}, "http://10.2.3.4", "p"},
        {{{"all_proxy", "p"}, {"no_proxy", "fc00::/7"}}, "http://[fd00::1]"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        forget_proxies(state);
        for (size_t k = 0; k < 2 && rows[i].variables[k][0]; k++) {
            setenv(rows[i].variables[k][0], rows[i].variables[k][1], 1);
        }
        http_url url;
        assert_true(http_url_parse(rows[i].url, &url));
        assert_string_equal(route_proxy(&url) ?: rows[i].url, rows[i].proxy ?: rows[i].url);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_whole_file_is_a_success),
        cmocka_unit_test(a_private_address_is_not_dialled_however_it_is_written),
        cmocka_unit_test(a_kept_connection_does_not_get_round_the_guard),
        cmocka_unit_test(another_origin_gets_no_header_and_cannot_lead_back_home),
        cmocka_unit_test(a_proxy_is_given_no_private_address_or_local_name),
        cmocka_unit_test(the_usual_variables_choose_the_proxy),
    };
    return cmocka_run_group_tests(tests, forget_proxies, NULL);
}
