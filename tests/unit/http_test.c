/* The HTTP client against a canned server, and its URLs against libcurl's own reading. */
#include "tests/unit/support/expect.h"
#include "tools/http/client.h"
#include "tools/http/url.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define SUCCESS "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"

/* Takes one connection, and gives `answer` each time that what it has read ends with `last`. */
typedef struct canned {
    const char *last, *answer;
    int fd;
    pthread_t thread;
    char url[64], heard[4096];
    http_client client;
} canned;

static void *serve(void *user) {
    canned *self = user;
    CUBBY_AUTO_CLOSE int fd = accept(self->fd, NULL, NULL);
    size_t size = 0;
    for (ssize_t count;
         (count = read(fd, self->heard + size, sizeof self->heard - size - 1)) > 0;) {
        size += (size_t)count;
        if (cubby_text_ends_with((cubby_text){self->heard, size}, self->last)) {
            send(fd, self->answer, strlen(self->answer), MSG_NOSIGNAL);
        }
    }
    return NULL;
}

/* On a loopback address that the client does not exempt from proxies. */
static http_request canned_open(canned *self) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {inet_addr("127.0.0.2")}};
    socklen_t size = sizeof address;
    self->fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(self->fd, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(self->fd, 4), 0);
    assert_int_equal(getsockname(self->fd, (struct sockaddr *)&address, &size), 0);
    snprintf(self->url, sizeof self->url, "http://127.0.0.2:%d/secret", ntohs(address.sin_port));
    assert_int_equal(pthread_create(&self->thread, NULL, serve, self), 0);
    return (http_request){"the peer", self->url, 5, cubby_wait_for(60000), .direct = true};
}

static void canned_close(canned *self) {
    http_client_clear(&self->client);
    shutdown(self->fd, SHUT_RDWR);
    pthread_join(self->thread, NULL);
    close(self->fd);
}

static void expect_status(canned *server, const http_request *request, long status) {
    AUTO_HTTP_REPLY http_reply reply = {0};
    assert_int_equal(http_send(&server->client, request, &reply, NULL), 0);
    assert_int_equal(reply.status, status);
}

static void expect_failure(canned *server, const http_request *request, int code,
                           const char *words) {
    AUTO_HTTP_REPLY http_reply reply = {0};
    cubby_error error;
    assert_int_equal(http_send(&server->client, request, &reply, &error), code);
    expect_text_holds(error.message, words);
    assert_null(strstr(error.message, "secret"));
}

static void a_put_and_a_post_share_a_connection(void **state) {
    (void)state;
    canned server = {"\"end\"", SUCCESS};
    http_request request = canned_open(&server);
    CUBBY_AUTO_VALUE cubby_value *json = cubby_string("end");
    request.json = json;
    request.method = "PUT";
    expect_status(&server, &request, 200);
    request.method = NULL;
    expect_status(&server, &request, 200);
    canned_close(&server);
    expect_text_holds(server.heard, "PUT /secret HTTP/1.1\r\n");
    expect_text_holds(server.heard, "Content-Type: application/json\r\n");
    expect_text_holds(server.heard, "\r\n\r\n\"end\"POST /secret HTTP/1.1\r\n");
}

static void a_file_goes_as_a_form_and_its_name_stays_text(void **state) {
    (void)state;
    canned server = {"--\r\n", SUCCESS};
    http_request request = canned_open(&server);
    request.file = &(http_file){"file", "表\"\r\n.bin", cubby_text_of("content")};
    expect_status(&server, &request, 200);
    canned_close(&server);
    expect_text_holds(server.heard, "name=\"file\"; filename=\"表%22%0D%0A.bin\"\r\n");
    expect_text_holds(server.heard, "\r\n\r\ncontent\r\n--");
}

static void a_redirect_is_a_refusal_even_if_its_body_is_too_long(void **state) {
    (void)state;
    canned server = {"\r\n\r\n",
                     "HTTP/1.1 307 Go\r\nLocation: /on\r\nContent-Length: 6\r\n\r\nmoved."};
    http_request request = canned_open(&server);
    expect_status(&server, &request, 307);
    canned_close(&server);
    assert_null(strstr(server.heard, "/on"));
}

static void a_failure_names_its_cause_and_no_secret(void **state) {
    (void)state;
    canned server = {"\r\n\r\n", SUCCESS};
    const http_request good = canned_open(&server);
    CUBBY_AUTO_VALUE cubby_value *headers = CUBBY_ARRAY_OF(cubby_string("Key: secret\r\nA: b"));
    http_request request = good;
    request.headers = headers;
    expect_failure(&server, &request, CUBBY_INVALID, "a header for the peer holds a line break");
    request = good;
    request.url = "file:///secret";
    expect_failure(&server, &request, CUBBY_INVALID, "the peer's URL is not valid");
    request = good;
    request.direct = false;
    setenv("no_proxy", "other", 1);
    setenv("http_proxy", "http://me:secret@127.0.0.2:port", 1);
    expect_failure(&server, &request, CUBBY_UNAVAILABLE, "the proxy's URL");
    request = good;
    request.max_bytes = 4;
    expect_failure(&server, &request, CUBBY_TOO_LARGE, "the peer's reply");
    canned_close(&server);
}

static void a_url_gives_its_host_port_and_path(void **state) {
    (void)state;
    static const char *const table[][2] = {
        {"HTTPS://Example.COM", "example.com 443 "},
        {"http://me:pass@h:081/a/b?c=/d#e", "h 81 /a/b"},
        {"http://[::1]:/?@other", "[::1] 80 /"},
        {"http://例子.中国#@other", "例子.中国 80 "},
        {"http://"},
        {"http:///h"},
        {"http://a@b@c"},
        {"http://a\\b"},
        {"http://%68"},
        {"http://[::1"},
        {"http://[]"},
        {"http://h:65536"},
        {"http://h:4294967376"},
        {"http://h:+1"},
        {"http://h/a b"},
        {"http://h/\r\n"},
        {"ftp://h"},
        {"h:80"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(table); i++) {
        http_url url;
        char shown[512] = "refused";
        if (http_url_parse(table[i][0], &url)) {
            snprintf(shown, sizeof shown, "%s %u %.*s", url.host, url.port, (int)url.path.size,
                     url.path.data);
        }
        assert_string_equal(shown, table[i][1] ?: "refused");
    }
}

/* Which key a server gets is decided by our reading, and where it goes by libcurl's. */
static void libcurl_finds_the_same_host_in_every_url_that_passes(void **state) {
    (void)state;
    static const char *const pieces[] = {"a",  "B",     "@", ":", "/",   "?", "#",
                                         "\\", "[::1]", "]", ";", "%40", ":8"};
    unsigned seed = 1, compared = 0;
    for (int i = 0; i < 50000; i++) {
        CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(256);
        cubby_buffer_append_string(&text, "http://");
        for (int left = 1 + i % 7; left > 0; left--) {
            cubby_buffer_append_string(&text, pieces[(size_t)rand_r(&seed) % CUBBY_COUNT(pieces)]);
        }
        http_url ours;
        CURLU *theirs = curl_url();
        CUBBY_AUTO_FREE char *host = NULL;
        CUBBY_AUTO_FREE char *port = NULL;
        if (http_url_parse(text.data, &ours) &&
            curl_url_set(theirs, CURLUPART_URL, text.data, 0) == CURLUE_OK) {
            curl_url_get(theirs, CURLUPART_HOST, &host, 0);
            curl_url_get(theirs, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
            if (strcasecmp(host, ours.host) != 0 || strtoul(port, NULL, 10) != ours.port) {
                fail_msg("libcurl reads %s as %s:%s", text.data, host, port);
            }
            compared++;
        }
        curl_url_cleanup(theirs);
    }
    assert_true(compared > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_put_and_a_post_share_a_connection),
        cmocka_unit_test(a_file_goes_as_a_form_and_its_name_stays_text),
        cmocka_unit_test(a_redirect_is_a_refusal_even_if_its_body_is_too_long),
        cmocka_unit_test(a_failure_names_its_cause_and_no_secret),
        cmocka_unit_test(a_url_gives_its_host_port_and_path),
        cmocka_unit_test(libcurl_finds_the_same_host_in_every_url_that_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
