/* The HTTP client against a canned server, and its URLs against libcurl's own reading. */
#include "tests/unit/support/canned_server.h"
#include "tests/unit/support/expect.h"
#include "tools/http/url.h"

#include <curl/curl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cmocka.h>

#define SUCCESS "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"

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
    canned server = {"\"end\"", {SUCCESS}};
    http_request request = canned_open(&server);
    CUBBY_AUTO_VALUE cubby_value *json = cubby_string("end");
    request.json = json;
    request.method = "PUT";
    expect_status(&server, &request, 200);
    request.method = NULL;
    expect_status(&server, &request, 200);
    canned_close(&server);
    assert_int_equal(server.connections, 1);
    expect_text_holds(server.heard, "PUT /secret HTTP/1.1\r\n");
    expect_text_holds(server.heard, "Content-Type: application/json\r\n");
    expect_text_holds(server.heard, "\r\n\r\n\"end\"POST /secret HTTP/1.1\r\n");
}

static void a_file_goes_as_a_form_and_its_name_stays_text(void **state) {
    (void)state;
    canned server = {"--\r\n", {SUCCESS}};
    http_request request = canned_open(&server);
    request.file = &(http_file){"file", "表\"\r\n.bin", cubby_text_of("content")};
    expect_status(&server, &request, 200);
    canned_close(&server);
    expect_text_holds(server.heard, "name=\"file\"; filename=\"表%22%0D%0A.bin\"\r\n");
    expect_text_holds(server.heard, "\r\n\r\ncontent\r\n--");
}

static int file_with(const char *text, off_t offset) {
    int fd = memfd_create("upload", MFD_CLOEXEC);
    assert_int_equal(pwrite(fd, text, strlen(text), offset), strlen(text));
    return fd;
}

static void a_form_streams_from_a_descriptor_after_its_fields(void **state) {
    (void)state;
    canned server = {"--\r\n", {SUCCESS}};
    http_request request = canned_open(&server);
    CUBBY_AUTO_CLOSE int fd = file_with("content, and more", 0);
    CUBBY_AUTO_VALUE cubby_value *fields = CUBBY_OBJECT_OF({"caption", cubby_string("一\n\"二\"")},
                                                           {"ids", CUBBY_ARRAY_OF(cubby_int(-7))});
    http_file file = {"file", "a\\", .type = "text/csv", .fields = fields, .fd = fd, .size = 7};
    request.file = &file;
    expect_status(&server, &request, 200);
    file.type = "a\r\nb: secret";
    expect_failure(&server, &request, CUBBY_INVALID, "line break");
    canned_close(&server);
    expect_text_holds(server.heard, "name=\"caption\"\r\n\r\n一\n\"二\"\r\n--");
    expect_text_holds(server.heard, "name=\"ids\"\r\n\r\n[-7]\r\n--");
    expect_text_holds(server.heard, "=\"a%5C\"\r\nContent-Type: text/csv\r\n\r\ncontent\r\n--");
}

static void a_file_that_is_empty_is_sent_and_one_that_shrank_fails(void **state) {
    (void)state;
    canned server = {"\r\n\r\n", {SUCCESS}};
    http_request request = canned_open(&server);
    CUBBY_AUTO_CLOSE int fd = file_with("short", 0);
    request.file = &(http_file){.fd = fd};
    expect_status(&server, &request, 200);
    canned_close(&server);
    expect_text_holds(server.heard, "Content-Length: 0\r\n");
    server = (canned){"never", {SUCCESS}};
    request = canned_open(&server);
    request.file = &(http_file){.fd = fd, .size = 6};
    expect_failure(&server, &request, CUBBY_SYSTEM, "cannot read all of the file");
    canned_close(&server);
}

static void a_request_whose_answer_is_lost_is_sent_again_only_if_it_may_be(void **state) {
    (void)state;
    CUBBY_AUTO_CLOSE int fd = file_with("content", 0);
    for (int way = 0; way < 4; way++) {
        bool is_form = way & 1, repeatable = way & 2;
        canned server = {is_form ? "--\r\n" : "\r\n\r\ncontent",
                         {SUCCESS, CANNED_HANG_UP, SUCCESS}};
        http_request request = canned_open(&server);
        request.file = &(http_file){is_form ? "file" : NULL, "name", .fd = fd, .size = 7};
        request.repeatable = repeatable;
        expect_status(&server, &request, 200);
        if (repeatable) {
            expect_status(&server, &request, 200);
        } else {
            expect_failure(&server, &request, CUBBY_UNAVAILABLE, "closed before the answer");
        }
        canned_close(&server);
        assert_int_equal(server.requests, repeatable ? 3 : 2);
        assert_int_equal(server.size % (size_t)server.requests, 0);
    }
}

static _Atomic time_t skipped_s;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    now->tv_sec += skipped_s;
    return result;
}

static void take_a_minute_a_mebibyte(size_t total) {
    skipped_s = (time_t)(total >> 20) * 60;
}

static void a_slow_upload_lives_and_a_stalled_one_ends(void **state) {
    (void)state;
    enum {
        SIZE = 16 << 20
    };
    CUBBY_AUTO_CLOSE int fd = file_with("end", SIZE - 3);
    canned server = {"end", {SUCCESS}, take_a_minute_a_mebibyte};
    http_request request = canned_open(&server);
    request.file = &(http_file){.fd = fd, .size = SIZE};
    request.wait = cubby_wait_forever();
    request.silence_ms = 150000;
    expect_status(&server, &request, 200);

    /* The server is busy with the connection that the first client keeps. */
    canned other = {0};
    request.silence_ms = 50;
    expect_failure(&other, &request, CUBBY_TIMED_OUT, "is too slow");
    canned_close(&server);
}

static void text_stays_text_in_a_url(void **state) {
    (void)state;
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(100);
    http_url_escape(&out, (cubby_text){"!a:b.c/d?e#f&g=+ %表~\0", 23});
    http_url_escape(&out, cubby_text_of(".."));
    assert_string_equal(out.data, "%21a%3Ab.c%2Fd%3Fe%23f%26g%3D%2B%20%25%E8%A1%A8~%00%2E%2E");
}

static void a_redirect_is_a_refusal_even_if_its_body_is_too_long(void **state) {
    (void)state;
    canned server = {"\r\n\r\n",
                     {"HTTP/1.1 307 Go\r\nLocation: /on\r\nContent-Length: 6\r\n\r\nmoved."}};
    http_request request = canned_open(&server);
    expect_status(&server, &request, 307);
    canned_close(&server);
    assert_null(strstr(server.heard, "/on"));
}

static void a_failure_names_its_cause_and_no_secret(void **state) {
    (void)state;
    canned server = {"\r\n\r\n", {SUCCESS}};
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
        cmocka_unit_test(a_form_streams_from_a_descriptor_after_its_fields),
        cmocka_unit_test(a_file_that_is_empty_is_sent_and_one_that_shrank_fails),
        cmocka_unit_test(a_request_whose_answer_is_lost_is_sent_again_only_if_it_may_be),
        cmocka_unit_test(a_slow_upload_lives_and_a_stalled_one_ends),
        cmocka_unit_test(text_stays_text_in_a_url),
        cmocka_unit_test(a_redirect_is_a_refusal_even_if_its_body_is_too_long),
        cmocka_unit_test(a_failure_names_its_cause_and_no_secret),
        cmocka_unit_test(a_url_gives_its_host_port_and_path),
        cmocka_unit_test(libcurl_finds_the_same_host_in_every_url_that_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
