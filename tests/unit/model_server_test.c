/* What the model client sends, and how long it waits. */
#include "tests/unit/support/expect.h"
#include "tests/unit/support/literal.h"
#include "tools/model/address.h"
#include "tools/model/broken_calls.h"
#include "tools/model/fragments.h"

#include <arpa/inet.h>
#include <cubby/encoding.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void a_request_holds_only_what_a_strict_server_takes(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *request =
        literal("{'reasoning_level':'disabled','extra_args':{'seed':7,'stream':false},'messages':["
                "{'role':'user','name':null,'content':[{'type':'text','text':'a'},"
                " {'type':'file_base64','file_base64':'AA=='},{'type':'text','text':'b'}]},"
                "{'role':'assistant','content':null,'tool_calls':[]},"
                "{'role':'assistant','content':'<think>hm</think> so','provider_specific_fields':"
                " {'reasoning_content':'hm','finish_reason':'length','role':'system','origin':'o'},"
                " 'tool_calls':[{'id':'c','function':{'name':'f','arguments':'{cut'}}]}],"
                "'funcs':[{'name':'f','human_desc':'x','description':'d','parameters':{}}]}");
    const char *expected =
        "{'reasoning_effort':'none','stream_options':{'include_usage':true},'seed':7,"
        "'stream':true,'model':'m','messages':[{'role':'user','content':'a\\n\\nb'},"
        "{'role':'assistant','content':'so','tool_calls':[{'id':'c','type':'function',"
        " 'function':{'name':'f','arguments':'{}'}}],'reasoning_content':'hm'}],"
        "'tools':[{'type':'function','function':{'name':'f','description':'d',"
        " 'parameters':{'type':'object','properties':{}}}}]}";
    AUTO_REQUEST struct request asked = request_from(request, "m", "o");
    CUBBY_AUTO_VALUE cubby_value *body = dialect_chat.write(&asked);
    request_add_fields(body, cubby_get(request, "extra_args"));
    expect_json(body, expected);
}

static void reasoning_is_joined_into_the_blocks_that_were_signed(void **state) {
    (void)state;
    static const char *const table[][2] = {
        {"[{'type':'reasoning.text','text':'a','index':0,'signature':''},"
         " {'type':'reasoning.text','text':'b','index':0,'format':'f'},"
         " {'type':'reasoning.text','text':null,'signature':'s','index':0},"
         " {'type':'reasoning.text','text':'c','index':0}]",
         "[{'type':'reasoning.text','text':'ab','index':0,'format':'f','signature':'s'},"
         " {'type':'reasoning.text','text':'c','index':0}]"},
        {"[{'type':'reasoning.summary','summary':'a','index':0},"
         " {'type':'reasoning.summary','summary':'b','index':0},"
         " {'type':'reasoning.summary','summary':'c','index':1},"
         " {'type':'reasoning.encrypted','data':'x'},{'type':'reasoning.encrypted','data':'y'},7]",
         "[{'type':'reasoning.summary','summary':'ab','index':0},"
         " {'type':'reasoning.summary','summary':'c','index':1},"
         " {'type':'reasoning.encrypted','data':'x'},{'type':'reasoning.encrypted','data':'y'},7]"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(table); i++) {
        CUBBY_AUTO_VALUE cubby_value *pieces = literal(table[i][0]);
        expect_json_take(fragments_join(pieces), table[i][1]);
    }
}

static void calls_are_mended_only_where_brackets_alone_are_wrong(void **state) {
    (void)state;
    static const char *const table[][2] = {
        {"<|tool_call|>[{'name': 'f', 'arguments': {'a': 'x}]\\\\'}]",
         "[{'name':'f','arguments':{'a':'x}]\\\\'}}]"},
        {"[TOOL_CALLS][{'name':'f','parameters':{'a':['x'}}]]",
         "[{'name':'f','arguments':{'a':['x']}}]"},
        {"<tool_call>\n{'name':'f','arguments':{'a':'1\n\t2'}\n</tool_call>",
         "[{'name':'f','arguments':{'a':'1\\n\\t2'}}]"},
        {"[{'name':'f','arguments':{'a':1}, {'name':'g','arguments':{'b':[{'name':1},{'name':2}]}]",
         "[{'name':'f','arguments':{'a':1}},{'name':'g','arguments':{'b':[{'name':1},{'name':2}]}}"
         "]"},
        {"{'name':'unknown','arguments':{}}}", "[{'name':'unknown','arguments':{}}]"},
        {"[{'name':'f','arguments':{'a':'rm -r /tmp"},
        {"[{'name':'f','arguments':{'a':1,"},
        {"[{'name':'f','arguments':{"},
        {"[{'name':'f','arguments':{'a':'print('x')'}]"},
        {"[{'name':'f','arguments':{'a':1}},'b':2}}]"},
        {"[{'name':'f','arguments':{'a':1},'b':2}]"},
        {"[{'name':'f','arguments':{'a':1}},{'name':'g'}]"},
        {"[{'name':'f','arguments':{'a':'\xEF\xBF\xBD'}]"},
        {"<|tool_call|>"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(table); i++) {
        CUBBY_AUTO_VALUE cubby_value *text = requoted(table[i][0]);
        CUBBY_AUTO_VALUE cubby_value *calls = broken_calls_mend(cubby_as_text(text));
        if (table[i][1]) {
            expect_json(calls, table[i][1]);
        } else {
            assert_null(calls);
        }
    }
}

static void the_api_and_its_address_follow_from_the_url(void **state) {
    (void)state;
    static const struct {
        const char *base, *api, *dialect, *url;
    } table[] = {
        {"http://h:11434/v1/", NULL, "chat", "http://h:11434/v1/chat/completions"},
        {"http://h/v4?k=1", NULL, "chat", "http://h/v4/chat/completions?k=1"},
        {"http://h", "Messages", "messages", "http://h/v1/messages"},
        {"http://h/own/messages", NULL, "messages", "http://h/own/messages"},
        {"http://h/v1/responses", NULL, "responses", "http://h/v1/responses"},
        {"http://h/v1/chat/completions", "responses", "responses", "http://h/v1/responses"},
        {"https://h/anthropic", NULL, "messages", "https://h/anthropic/v1/messages"},
        {"https://api.openai.com/v1", NULL, "responses", "https://api.openai.com/v1/responses"},
        {"https://api.openai.com/v1", "chat", "chat", "https://api.openai.com/v1/chat/completions"},
        {"https://API.Anthropic.com", NULL, "messages", "https://API.Anthropic.com/v1/messages"},
        {"https://api.anthropic.com@h/v1", NULL, "chat",
         "https://api.anthropic.com@h/v1/chat/completions"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(table); i++) {
        AUTO_ADDRESS address where = {0};
        assert_int_equal(address_parse(table[i].base, table[i].api, &where, NULL), 0);
        assert_string_equal(where.dialect->name, table[i].dialect);
        assert_string_equal(cubby_as_text(where.url).data, table[i].url);
    }
}

static void a_server_that_never_answers_is_named_as_slow(void **state) {
    (void)state;
    CUBBY_AUTO_CLOSE int silent = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    assert_int_equal(bind(silent, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(silent, 1), 0);
    assert_int_equal(getsockname(silent, (struct sockaddr *)&address, &size), 0);
    CUBBY_AUTO_VALUE cubby_value *url =
        cubby_string_printf("http://127.0.0.1:%d/v1", ntohs(address.sin_port));
    CUBBY_AUTO_VALUE cubby_value *request = literal("{'messages':[],'timeout':0.2}");
    model *slow = NULL;
    cubby_value *reply = NULL;
    cubby_error error;
    model_server server = {cubby_as_text(url).data, "m"};
    assert_int_equal(model_open_server(&server, &slow, &error), 0);
    model_call call = {request, NULL, cubby_wait_for(60000)};
    assert_int_equal(model_invoke(slow, &call, &reply, &error), CUBBY_TIMED_OUT);
    expect_text_holds(error.message, "is too slow: it sent nothing for 0.2 s");
    model_close(slow);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_holds_only_what_a_strict_server_takes),
        cmocka_unit_test(reasoning_is_joined_into_the_blocks_that_were_signed),
        cmocka_unit_test(calls_are_mended_only_where_brackets_alone_are_wrong),
        cmocka_unit_test(the_api_and_its_address_follow_from_the_url),
        cmocka_unit_test(a_server_that_never_answers_is_named_as_slow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
