/* What the model client sends, and how long it waits. */
#include "tests/unit/support/expect.h"
#include "tools/model/model.h"
#include "tools/model/request.h"

#include <arpa/inet.h>
#include <cubby/encoding.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

/* JSON, with ' for each ". */
static cubby_value *parse(const char *text) {
    CUBBY_AUTO_BUFFER cubby_buffer json = cubby_buffer_init(4096);
    for (const char *at = text; *at; at++) {
        cubby_buffer_append(&json, *at == '\'' ? "\"" : at, 1);
    }
    cubby_value *value = NULL;
    assert_int_equal(cubby_json_parse(cubby_buffer_text(&json), &value, NULL), 0);
    return value;
}

static void a_request_holds_only_what_a_strict_server_takes(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *request =
        parse("{'reasoning_level':'disabled','extra_args':{'seed':7,'stream':false},'messages':["
              "{'role':'user','name':null,'content':[{'type':'text','text':'a'},"
              " {'type':'file_base64','file_base64':'AA=='},{'type':'text','text':'b'}]},"
              "{'role':'assistant','content':null,'tool_calls':[]},"
              "{'role':'assistant','content':'<think>hm</think> so','provider_specific_fields':"
              " {'reasoning_content':'hm','finish_reason':'length','role':'system'},"
              " 'tool_calls':[{'id':'c','function':{'name':'f','arguments':'{cut'}}]}],"
              "'funcs':[{'name':'f','human_desc':'x','description':'d','parameters':{}}]}");
    CUBBY_AUTO_VALUE cubby_value *expected =
        parse("{'reasoning_effort':'none','stream_options':{'include_usage':true},'seed':7,"
              "'stream':true,'model':'m','messages':[{'role':'user','content':'a\\n\\nb'},"
              "{'role':'assistant','content':'so','tool_calls':[{'id':'c','type':'function',"
              " 'function':{'name':'f','arguments':'{}'}}],'reasoning_content':'hm'}],"
              "'tools':[{'type':'function','function':{'name':'f','description':'d',"
              " 'parameters':{'type':'object','properties':{}}}}]}");
    CUBBY_AUTO_VALUE cubby_value *body = request_body(request, "m");
    CUBBY_AUTO_VALUE cubby_value *sent = cubby_json_string(body);
    CUBBY_AUTO_VALUE cubby_value *wanted = cubby_json_string(expected);
    assert_string_equal(cubby_as_text(sent).data, cubby_as_text(wanted).data);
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
    CUBBY_AUTO_VALUE cubby_value *request = parse("{'messages':[],'timeout':0.2}");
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
        cmocka_unit_test(a_server_that_never_answers_is_named_as_slow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
