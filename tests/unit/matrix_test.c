/* Matrix: events as different clients write them, and what a homeserver's refusals mean. */
#include "tests/unit/support/canned_server.h"
#include "tests/unit/support/expect.h"
#include "tools/bot/platforms/matrix/account.h"
#include "tools/bot/platforms/matrix/matrix.h"

#include <cubby/encoding.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

/* It needs the headers above. */
#include <cmocka.h>

#define TEXT(body) "'msgtype':'m.text','body':'" body "'"
#define LISTS(id) ",'m.mentions':{'user_ids':['" id "']}"
#define PILL(id, label) ",'formatted_body':'<a href=\\'https://matrix.to/#/" id "\\'>" label "</a>'"
#define IN_REPLY "'m.in_reply_to':{'event_id':'$parent'}"
#define IN_THREAD "'rel_type':'m.thread','event_id':'$root'," IN_REPLY
#define FOR_BOT(text) "'addressed':true,'text':'" text "'"
#define NOT_FOR_BOT(text) "'addressed':false,'text':'" text "'"

/* A content, and members of its message. NULL if it is no message. */
static const char *const examples[][2] = {
    {TEXT(" hello "), NOT_FOR_BOT("hello") ",'sender_name':'Member','from_bot':false"},
    {TEXT("Cubby: /new") LISTS("@bot:x.org") PILL("@bot:x.org", "Cubby"), FOR_BOT("/new")},
    {TEXT("/new Old Name") PILL("%40bot%3Ax.org?via=x.org", "Old Name"), FOR_BOT("/new")},
    {TEXT("[Cubby](https://matrix.to/#/@bot:x.org) hi") LISTS("@bot:x.org"), FOR_BOT("hi")},
    {TEXT("@bot:x.org: hi"), FOR_BOT("hi")},
    {TEXT("@[Cubby] hi"), FOR_BOT("hi")},
    {TEXT("sum it @cubby please"), FOR_BOT("sum it please")},
    {TEXT("CUBBY, hi") ",'m.mentions':{}", FOR_BOT("hi")},
    {TEXT("Cubby：你好"), FOR_BOT("你好")},
    {TEXT("Cubby: ") PILL("@bot:x.org", "Cubby"), FOR_BOT("")},
    {TEXT("is Cubby right?") LISTS("@bot:x.org"), FOR_BOT("is Cubby right?")},
    {TEXT("Cubby is slow"), NOT_FOR_BOT("Cubby is slow")},
    {TEXT("@cubby2 a@cubby @cubby:y.org @bot:x.org2"), "'addressed':false"},
    {TEXT("@room hi") ",'m.mentions':{'room':true}", NOT_FOR_BOT("@room hi")},
    {TEXT("@Cubby /allow Guest now") PILL("@guest:x.org", "Guest"),
     FOR_BOT("/allow Guest now") ",'pieces':['/allow ',{'mention':'@guest:x.org','name':'guest'},"
                                 "' now']"},

    {TEXT("> <@member:x.org> @Cubby hi\\n> there\\n\\nso?") ",'m.relates_to':{" IN_REPLY "},"
                                                            "'formatted_body':'<mx-reply><a "
                                                            "href=\\'https://matrix.to/#/"
                                                            "@bot:x.org\\'>b</a></mx-reply>'",
     NOT_FOR_BOT("so?") ",'reply_to':'$parent','thread':null"},
    {TEXT("> my quote\\n\\nso?") ",'m.relates_to':{" IN_REPLY "}", "'text':'> my quote\\n\\nso?'"},
    {TEXT("a") ",'m.relates_to':{" IN_THREAD "}", "'thread':'$root','reply_to':'$parent'"},
    {TEXT("a") ",'m.relates_to':{'is_falling_back':true," IN_THREAD "}",
     "'thread':'$root','reply_to':null"},
    {TEXT("a") ",'m.relates_to':{'m.in_reply_to':{'event_id':'..'}}", "'reply_to':null"},
    {TEXT("* a") ",'m.relates_to':{'rel_type':'m.replace','event_id':'$0'}", NULL},
    {TEXT("* a") ",'m.relates_to':{'rel_type':'m.replace','event_id':'$0'},"
                 "'m.new_content':{" TEXT("@Cubby a") "}",
     FOR_BOT("a") ",'edits':'$0'"},
    {TEXT("cubby.cut"), "'edits':null,'unreadable':null"},

    {"'msgtype':'m.notice','body':'a'", "'from_bot':true"},
    {TEXT("a") ",'cubby.key':'0'", "'from_bot':true"},

    {"'msgtype':'m.video','body':'a.mp4','url':'mxc://x/y','info':{'size':7}",
     "'text':'','attachments':[{'name':'a.mp4','size':7,'remote':'mxc://x/y'}]"},
    {"'msgtype':'m.image','body':'@Cubby what?','filename':'图.png','url':'mxc://x/y'",
     FOR_BOT("what?") ",'attachments':[{'name':'图.png','remote':'mxc://x/y'}]"},
    {"'msgtype':'m.audio','body':'a.ogg','filename':'a.ogg','file':{'url':'mxc://x/y'}",
     "'text':'','attachments':[{'name':'a.ogg'}]"},
    {"'msgtype':'m.file','body':[],'url':'u','info':{'size':-4}",
     "'attachments':[{'name':'file','remote':'u'}]"},
    {"", NULL},
    {"'msgtype':7,'body':'a'", NULL},
};

/* The members of an object, with ' for ". */
static cubby_value *literal(const char *members) {
    CUBBY_AUTO_BUFFER cubby_buffer json = cubby_buffer_init(1 << 20);
    cubby_buffer_printf(&json, "{%s}", members);
    for (char *quote = json.data; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    cubby_value *value = NULL;
    assert_int_equal(events_parse(&json, 1, &value, NULL), 0);
    return value;
}

static cubby_value *read_event(const char *content, const char *more) {
    CUBBY_AUTO_VALUE cubby_value *text = cubby_string_printf(
        "'type':'m.room.message','event_id':'$1','sender':'@member:x.org','content':{%s}%s",
        content, more);
    CUBBY_AUTO_VALUE cubby_value *event = literal(cubby_as_text(text).data);
    CUBBY_AUTO_VALUE cubby_value *members =
        literal("'@bot:x.org':'Cubby','@member:x.org':'Member'");
    return matrix_message_read(event, members, "@bot:x.org");
}

static void messages_are_read_as_their_senders_meant(void **state) {
    (void)state;
    for (size_t i = 0; i < CUBBY_COUNT(examples); i++) {
        CUBBY_AUTO_VALUE cubby_value *message = read_event(examples[i][0], "");
        CUBBY_AUTO_VALUE cubby_value *wanted = literal(examples[i][1] ?: "");
        bool fits = !message == !examples[i][1];
        for (size_t at = 0; at < cubby_count(wanted); at++) {
            fits &= cubby_value_equals(cubby_get_text_key(message, cubby_key_at(wanted, at)),
                                       cubby_at(wanted, at));
        }
        if (!fits) {
            fail_msg("%s gave %s", examples[i][0], cubby_as_text(cubby_json_string(message)).data);
        }
    }
}

static void only_its_sender_edits_a_message(void **state) {
    (void)state;
#define EDIT_BY(id)                                          \
    ",'unsigned':{'m.relations':{'m.replace':{'sender':'" id \
    "','content':{'m.new_content':{" TEXT("new") "}}}}}"
    CUBBY_AUTO_VALUE cubby_value *own = read_event(TEXT("old"), EDIT_BY("@member:x.org"));
    CUBBY_AUTO_VALUE cubby_value *other = read_event(TEXT("old"), EDIT_BY("@guest:x.org"));
    assert_string_equal(cubby_get_string(own, "text", ""), "new");
    assert_string_equal(cubby_get_string(other, "text", ""), "old");
}

static void an_absurd_part_spoils_only_itself(void **state) {
    (void)state;
    const char *const shapes[][2] = {{"[", "]"}, {"0,", ""}};
    for (size_t i = 0; i < CUBBY_COUNT(shapes); i++) {
        CUBBY_AUTO_BUFFER cubby_buffer part = cubby_buffer_init(1 << 20);
        cubby_buffer_append_string(&part, ",'unsigned':{'a':[");
        for (size_t at = 0; at < 20000; at++) {
            cubby_buffer_printf(&part, "%s%s", shapes[i][at / 10000], at == 9999 ? "'\\']'" : "");
        }
        cubby_buffer_append_string(&part, "]}");
        CUBBY_AUTO_VALUE cubby_value *event = literal(part.data + 1);
        assert_true(events_was_cut(cubby_get(event, "unsigned")));
        CUBBY_AUTO_VALUE cubby_value *message = read_event(TEXT("[[a,b"), part.data);
        assert_string_equal(cubby_get_string(message, "text", ""), "[[a,b");
        assert_null(cubby_get_string(message, "unreadable", NULL));

        /* In the content, it is refused, and what is beside it still says for whom it was. */
        CUBBY_AUTO_VALUE cubby_value *content =
            cubby_string_printf(TEXT("@Cubby a") "%s", part.data);
        CUBBY_AUTO_VALUE cubby_value *refused = read_event(cubby_as_text(content).data, "");
        assert_string_equal(cubby_get_string(refused, "unreadable", ""), INCOMING_ABSURD);
        assert_true(cubby_get_bool(refused, "addressed", false));
    }
}

static void refusals_say_whether_to_try_again(void **state) {
    (void)state;
    static const struct {
        const char *status, *body, *words;
        int code;
        int64_t wait_ms;
    } refusals[] = {
#define SAYS(code, more) "{\"errcode\":\"" code "\"" more "}"
        {"429 X", SAYS("M_LIMIT_EXCEEDED", ",\"retry_after_ms\":4328"), "429", CUBBY_BUSY, 4328},
        {"429 X\r\nRetry-After: 7", "", "429", CUBBY_BUSY, 7000},
        {"401 X", SAYS("M_UNKNOWN_TOKEN", ""), "logged out", CUBBY_DENIED},
        {"401 X", SAYS("M_UNKNOWN_TOKEN", ",\"soft_logout\":true"), "expired", CUBBY_DENIED},
        {"401 X", SAYS("M_USER_LOCKED", ""), "M_USER_LOCKED", CUBBY_REMOTE},
        {"403 X", SAYS("M_FORBIDDEN", ",\"error\":\"Muted\""), "Muted", CUBBY_NOT_FOUND},
        {"403 X", SAYS("M_RESOURCE_LIMIT_EXCEEDED", ""), "403", CUBBY_REMOTE},
        {"404 X", "<html>", "no Matrix reply", CUBBY_REMOTE},
        {"200 X", "<html>", "no Matrix reply", CUBBY_REMOTE},
        {"400 X", SAYS("M_BAD_JSON", ",\"error\":\"syt_secret\""), "400", CUBBY_INVALID},
        {"413 X", "<html>", "so large", CUBBY_TOO_LARGE},
        {"502 X", SAYS("M_UNKNOWN", ""), "502", CUBBY_REMOTE},
    };
    for (size_t i = 0; i < CUBBY_COUNT(refusals); i++) {
        char answer[512], url[64];
        (void)snprintf(answer, sizeof answer, "HTTP/1.1 %s\r\nContent-Length: %zu\r\n\r\n%s",
                       refusals[i].status, strlen(refusals[i].body), refusals[i].body);
        canned server = {"\r\n\r\n", {answer}};
        canned_open(&server);
        (void)snprintf(url, sizeof url, "http://127.0.0.2:%d", server.port);
        void *login = NULL;
        cubby_error error;
        int64_t wait_ms = 0;
        web_request request = {"GET", "/_matrix/%", {"!a/b?"}, .retry_after_ms = &wait_ms};
        assert_int_equal(matrix_type.open(&(platform_login){url, "syt_secret"}, &login, &error), 0);
        int code = web_call_take(login, request, NULL, cubby_wait_forever(), &error);
        matrix_type.close(login);
        canned_close(&server);
        assert_int_equal(code, refusals[i].code);
        assert_int_equal(wait_ms, refusals[i].wait_ms);
        expect_text_holds(error.message, refusals[i].words);
        assert_null(strstr(error.message, "syt_secret"));
        expect_text_holds(server.heard, "GET /_matrix/%21a%2Fb%3F ");
    }
}

static void only_a_well_formed_mxc_is_fetched(void **state) {
    (void)state;
    static const char *const uris[] = {
        "mxc://../config", "mxc://x.org/..", "mxc://x.org/a/b", "mxc://x.org/a?b",
        "mxc://x.org/",    "mxc:///a",       "https://x.org/a", ""};
    canned server = {"\r\n\r\n", {CANNED_HANG_UP}};
    canned_open(&server);
    void *login = NULL;
    cubby_error error;
    assert_int_equal(matrix_type.open(&(platform_login){server.url, "syt_a"}, &login, &error), 0);
    for (size_t i = 0; i < CUBBY_COUNT(uris); i++) {
        CUBBY_AUTO_VALUE cubby_value *uri = cubby_string(uris[i]);
        assert_int_equal(
            matrix_type.platform.fetch(login, uri, NULL, NULL, cubby_wait_forever(), &error),
            CUBBY_INVALID);
    }
    matrix_type.close(login);
    canned_close(&server);
    assert_int_equal(server.requests, 0);
}

int main(void) {
    setenv("no_proxy", "*", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_are_read_as_their_senders_meant),
        cmocka_unit_test(only_its_sender_edits_a_message),
        cmocka_unit_test(an_absurd_part_spoils_only_itself),
        cmocka_unit_test(refusals_say_whether_to_try_again),
        cmocka_unit_test(only_a_well_formed_mxc_is_fetched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
