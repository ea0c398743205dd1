/* The proxy's decisions, as pure functions: nothing here opens a socket. */
#include "box/proxy/policy.h"
#include "box/proxy/rules.h"
#include "tests/unit/support/expect.h"
#include "tests/unit/support/literal.h"

#include <cubby/encoding.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static void only_globally_routable_addresses_are_public(void **state) {
    (void)state;
    static const char *const closed[] = {"0.0.0.0",
                                         "10.1.2.3",
                                         "100.64.0.1",
                                         "100.127.255.255",
                                         "127.0.0.2",
                                         "169.254.1.1",
                                         "172.16.0.1",
                                         "172.31.255.255",
                                         "192.168.0.1",
                                         "192.0.0.8",
                                         "198.19.0.1",
                                         "224.0.0.1",
                                         "255.255.255.255",
                                         "::",
                                         "::1",
                                         "::ffff:11.0.0.1",
                                         "::11.0.0.1",
                                         "64:ff9b::b00:1",
                                         "2002:b00:1::",
                                         "2001::1",
                                         "2001:db8::1",
                                         "fc00::1",
                                         "fe80::1",
                                         "ff02::1"};
    static const char *const open[] = {"11.0.0.1", "100.128.0.1", "172.32.0.1", "2400::1"};
    ip_address address;
    for (size_t i = 0; i < CUBBY_COUNT(closed); i++) {
        assert_true(ip_parse(closed[i], &address));
        assert_false(ip_is_public(&address));
    }
    for (size_t i = 0; i < CUBBY_COUNT(open); i++) {
        assert_true(ip_parse(open[i], &address));
        assert_true(ip_is_public(&address));
    }
}

static void a_refusal_names_the_place_and_the_setting(void **state) {
    (void)state;
    static const char *const anywhere = "{'mode':'public','deny':['bad.test','12.0.0.0/8']}";
    static const char *const listed =
        "{'mode':'list','allow':['*.a.test','B.test.','c.test:8443','~d[0-9]+[.]test',"
        "'11.0.0.0/24','lan.test:22']}";
    static const char *const bounded =
        "{'mode':'list','allow':['~.*[.]test','a.test:22'],'deny':['12.0.0.0/8'],"
        "'ceiling':{'mode':'list','allow':['a.test','c.test:8443','e.example'],"
        "'deny':['13.0.0.0/8']}}";
    static const struct {
        const char *const *policy;
        const char *place, *address;
        bool is_own;
        const char *said; /* NULL if it is allowed. */
    } rows[] = {
        {&anywhere, "x.test:443", "11.0.0.1", false, NULL},
        {&anywhere, "x.test:443", "11.0.0.1", true, "this machine"},
        {&anywhere, "x.test:443", "10.0.0.1", false, "--allow-private x.test:443"},
        {&anywhere, "x.test:22", "11.0.0.1", false, "--allow-port 22"},
        {&anywhere, "x.test:8080", "11.0.0.1", false, NULL},
        {&anywhere, "BAD.test.:80", "11.0.0.1", false, "deny list"},
        {&anywhere, "x.test:80", "12.0.0.1", false, "deny list"},
        {&anywhere, "lan.test:80", "10.0.0.1", false, NULL},
        {&anywhere, "x.test:9000", "10.9.0.1", false, NULL},
        {&anywhere, "x.test:80", "10.9.0.1", false, "not a public address"},
        {&listed, "x.y.a.test:443", "11.0.0.1", false, NULL},
        {&listed, "a.test:443", "11.0.0.1", false, "add a.test to --network"},
        {&listed, "xa.test:443", "11.0.0.1", false, "allowed hosts"},
        {&listed, "x.a.test:443", "127.0.0.1", false, "not a public address"},
        {&listed, "b.test:80", "11.0.0.1", false, NULL},
        {&listed, "c.test:8443", "11.0.0.1", false, NULL},
        {&listed, "c.test:443", "11.0.0.1", false, "allowed hosts"},
        {&listed, "d12.test:443", "11.0.0.1", false, NULL},
        {&listed, "d12.test.evil.test:443", "11.0.0.1", false, "allowed hosts"},
        {&listed, "11.0.0.9:443", "11.0.0.9", false, NULL},
        {&listed, "lan.test:22", "10.0.0.1", false, "--allow-port 22"},
        {&bounded, "a.test:443", "11.0.0.1", false, NULL},
        {&bounded, "c.test:8443", "11.0.0.1", false, NULL},
        {&bounded, "b.test:443", "11.0.0.1", false, "allowed hosts"},
        {&bounded, "e.example:443", "11.0.0.1", false, "allowed hosts"},
        {&bounded, "a.test:22", "11.0.0.1", false, "--allow-port 22"},
        {&bounded, "a.test:443", "12.0.0.1", false, "deny list"},
        {&bounded, "a.test:443", "13.0.0.1", false, "deny list"},
    };
    CUBBY_AUTO_VALUE cubby_value *allow_private = literal("['lan.test','10.9.0.0/16:9000']");
    CUBBY_AUTO_VALUE cubby_value *ports = literal("['8080']");
    proxy_settings settings = {.allow_private = allow_private, .ports = ports};
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *policy = literal(*rows[i].policy);
        endpoint place;
        ip_address address;
        cubby_error error = {.message = "allowed"};
        assert_int_equal(proxy_policy_check(policy, NULL), 0);
        assert_true(endpoint_parse(cubby_text_of(rows[i].place), 0, &place));
        assert_true(ip_parse(rows[i].address, &address));
        if (policy_allows_name(policy, &place, &error) == 0) {
            policy_allows_address(policy, &settings, &place, &address, rows[i].is_own, &error);
        }
        assert_int_equal(error.code, rows[i].said == NULL ? 0 : CUBBY_DENIED);
        expect_text_holds(error.message, rows[i].said == NULL ? "allowed" : rows[i].said);
    }
}

static void a_bad_policy_is_refused_without_quoting_a_secret(void **state) {
    (void)state;
    static const char *const rows[][2] = {
        {"{'mode':'all'}", "mode"},
        {"{'mode':'public','rules':[{'match_hosts':['a'],'match_path':['/a']}]}",
         "unknown key \"match_path\""},
        {"{'mode':'list','allow':'a.test'}", "must be a list"},
        {"{'mode':'list','allow':['https://a.test']}", "\"https://a.test\" is not"},
        {"{'mode':'list','allow':['a*.test']}", "not a host pattern"},
        {"{'mode':'list','allow':['10.0.0.0/33']}", "not a host pattern"},
        {"{'mode':'public','deny':['~(']}", "deny list"},
        {"{'mode':'public','rules':[{'name':'r'}]}", "rule 1 (r): \"match_hosts\" is required"},
        {"{'mode':'public','rules':[{'match_hosts':['a'],'match_paths':['/a/*/b']}]}", "paths"},
        {"{'mode':'public','rules':[{'match_hosts':['a'],"
         "'headers':[{'name':'A','value':'secret\\r\\nB: c'}]}]}",
         "one line"},
        {"{'mode':'public','rules':[{'match_hosts':['a'],"
         "'headers':[{'name':'host','value':'secret'}]}]}",
         "Host"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *policy = literal(rows[i][0]);
        cubby_error error;
        assert_int_equal(proxy_policy_check(policy, &error), CUBBY_INVALID);
        expect_text_holds(error.message, rows[i][1]);
        assert_null(strstr(error.message, "secret"));
    }
}

static void the_first_matching_rule_wins(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *rules = literal(
        "[{'enabled':false,'match_hosts':['a.test'],'headers':[{'name':'K','value':'off'}]},"
        "{'match_hosts':['a.test'],'match_headers':['who: "
        "b'],'headers':[{'name':'K','value':'b'}]},"
        "{'match_hosts':['a.test'],'match_paths':['/v1/*','/exact','*/runs'],"
        "'headers':[{'name':'K','value':'path'}]},"
        "{'match_hosts':['*.test'],'headers':[{'name':'K','value':'any'}]}]");
    static const char *const rows[][3] = {
        {"GET /v1/x?a=//..", "", "path"}, {"GET /v1", "", "path"},
        {"GET /v10", "", "any"},          {"GET /exact", "", "path"},
        {"GET /exact/x", "", "any"},      {"GET /x/runs", "", "path"},
        {"GET /v1/../x", "", "any"},      {"GET /v1//x", "", "any"},
        {"GET /v1/%2E%2e/x", "", "any"},  {"GET /v1/a%2Fb", "", "any"},
        {"GET /v1/x", "Who: b\r\n", "b"}, {"TRACE /v1/x", "", "none"},
    };
    assert_int_equal(rules_check(rules, NULL), 0);
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *text =
            cubby_string_printf("%s HTTP/1.1\r\nHost: a.test\r\n%s\r\n", rows[i][0], rows[i][1]);
        AUTO_MESSAGE message *request = message_new(true);
        cubby_text input = cubby_as_text(text);
        endpoint place;
        assert_int_equal(message_read_head(request, &input, NULL), 1);
        assert_int_equal(message_locate(request, true, &place, NULL), 0);
        const cubby_value *headers = rules_headers_for(rules, &place, request);
        assert_string_equal(cubby_get_string(cubby_at(headers, 0), "value", "none"), rows[i][2]);
    }
}

/* Passes a request through, `step` bytes at a time. */
static int rewrite(const char *text, size_t step, cubby_buffer *out, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *added = literal("[{'name':'Key','value':'ours'}]");
    AUTO_MESSAGE message *request = message_new(true);
    int head = 0;
    int body = 0;
    for (size_t at = 0; at < strlen(text) && body == 0; at += step) {
        cubby_text input = {text + at, strnlen(text + at, step)};
        if (head == 0) {
            CUBBY_TRY(head = message_read_head(request, &input, error));
            if (head == 0) {
                continue;
            }
            CUBBY_TRY(message_locate(request, false, &(endpoint){0}, error));
            message_write_head(request, added, out);
        }
        CUBBY_TRY(body = message_read_body(request, &input, out, error));
    }
    return body;
}

static void one_request_is_passed_on_in_our_own_framing(void **state) {
    (void)state;
    static const char *const rows[][2] = {
        {"GET http://a.test?q HTTP/1.1\r\nhost: A.test:80\r\nKEY: theirs\r\nEmpty:\r\n"
         "Upgrade: h2c\r\nProxy-Authorization: x\r\n\r\nGET /second HTTP/1.1\r\n\r\n",
         "GET /?q HTTP/1.1\r\nHost: A.test:80\r\nEmpty: \r\nKey: ours\r\nConnection: "
         "close\r\n\r\n"},
        {"PUT http://a.test/f HTTP/1.1\r\nHost: a.test\r\nContent-Length: 02\r\n\r\nabcd",
         "PUT /f HTTP/1.1\r\nHost: a.test\r\nContent-Length: 2\r\nKey: ours\r\n"
         "Connection: close\r\n\r\nab"},
        {"POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: Chunked\r\n\r\n"
         "1;x=y\r\na\r\n0\r\nKey: late\r\n\r\n",
         "POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\nKey: ours\r\n"
         "Connection: close\r\n\r\n1\r\na\r\n0\r\n\r\n"},
        /* The parser takes any byte for the LF after a CR, and any two for a chunk's end. */
        {"POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\rX"
         "1\r\naXX0\r\n\r\n",
         "POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\nKey: ours\r\n"
         "Connection: close\r\n\r\n1\r\na\r\n0\r\n\r\n"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        for (size_t step = 1; step < 300; step += 7) {
            CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(4096);
            assert_int_equal(rewrite(rows[i][0], step, &out, NULL), 1);
            assert_string_equal(out.data, rows[i][1]);
        }
    }
}

static void an_ambiguous_request_is_refused(void **state) {
    (void)state;
    static const char *const heads[] = {
        "Host: b.test",
        "Host: a.test\r\nHost: a.test",
        "Accept: */*",
        "Host: a.test\r\nContent-Length: 1\r\nContent-Length: 1",
        "Host: a.test\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
        "Host: a.test\r\nTransfer-Encoding: gzip, chunked",
        "Host: a.test\r\nContent-Length : 1",
        "Host: a.test\r\nContent-Length: -1",
    };
    for (size_t i = 0; i < CUBBY_COUNT(heads); i++) {
        CUBBY_AUTO_VALUE cubby_value *text =
            cubby_string_printf("POST http://a.test/ HTTP/1.1\r\n%s\r\n\r\n", heads[i]);
        CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(4096);
        assert_int_equal(rewrite(cubby_as_text(text).data, 4096, &out, NULL), CUBBY_INVALID);
        assert_int_equal(out.size, 0);
    }
}

static void a_response_gives_its_bare_body_and_says_whether_more_may_follow(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int64_t size;
        bool keeps_connection;
    } rows[] = {
        {"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nabrest", 2, true},
        {"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nabrest", 2, false},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\nrest",
         -1, true},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        AUTO_MESSAGE message *response = message_new(false);
        CUBBY_AUTO_BUFFER cubby_buffer body = cubby_buffer_init(16);
        cubby_text input = cubby_text_of(rows[i].text);
        assert_int_equal(message_read_head(response, &input, NULL), 1);
        assert_int_equal(message_body_size(response), rows[i].size);
        assert_int_equal(message_keeps_connection(response), rows[i].keeps_connection);
        assert_int_equal(message_read_body(response, &input, &body, NULL), 1);
        assert_string_equal(body.data, "ab");
        assert_string_equal(input.data, "rest");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_globally_routable_addresses_are_public),
        cmocka_unit_test(a_refusal_names_the_place_and_the_setting),
        cmocka_unit_test(a_bad_policy_is_refused_without_quoting_a_secret),
        cmocka_unit_test(the_first_matching_rule_wins),
        cmocka_unit_test(one_request_is_passed_on_in_our_own_framing),
        cmocka_unit_test(an_ambiguous_request_is_refused),
        cmocka_unit_test(a_response_gives_its_bare_body_and_says_whether_more_may_follow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
