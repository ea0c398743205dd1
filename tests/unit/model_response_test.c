/* The parser of a model server's replies, on the dialects that servers speak. */
#include "tests/unit/support/expect.h"
#include "tools/model/kind.h"
#include "tools/model/response.h"

#include <cubby/encoding.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#define DELTA(json) "data: {\"choices\":[{\"delta\":" json "}]}\n\n"
#define TEXT(text) DELTA("{\"content\":\"" text "\"}")
#define CALL(members) DELTA("{\"tool_calls\":[{" members "}]}")
#define NAME(name) "\"function\":{\"name\":\"" name "\"}"
#define ARGUMENTS(text) "\"function\":{\"arguments\":\"" text "\"}"
#define EVENT(type, members) "event: " type "\ndata: {\"type\":\"" type "\"," members "}\n\n"
#define SAID(text) EVENT("response.output_text.delta", "\"delta\":\"" text "\"")
#define ITEM(json) EVENT("response.output_item.done", "\"output_index\":0,\"item\":" json)
#define MESSAGE(text) "{\"type\":\"message\",\"content\":[{\"text\":\"" text "\"}]}"
#define FUNCTION(name) "{\"type\":\"function_call\",\"name\":\"" name "\",\"arguments\":\"{}\"}"
#define COMPLETED(output) EVENT("response.completed", "\"response\":{\"output\":[" output "]}")
#define BLOCK(index, json) \
    EVENT("content_block_start", "\"index\":" #index ",\"content_block\":" json)
#define MORE(index, json) EVENT("content_block_delta", "\"index\":" #index ",\"delta\":" json)
#define STOP(reason) EVENT("message_delta", "\"delta\":{\"stop_reason\":\"" reason "\"}")
#define DONE "data: [DONE]\n\n"

/* A model whose server sends `body`, `step` bytes at a time. */
typedef struct canned {
    model kind;
    cubby_text body;
    size_t step;
    bool remove_think;
    const dialect *spoken;
} canned;

static int stream_canned(model *kind, const model_call *call, model_sink sink, void *user,
                         cubby_error *error) {
    (void)call;
    const canned *self = (canned *)kind;
    AUTO_COMPLETION completion reply = {sink, user, self->remove_think, "sk-secret"};
    AUTO_RESPONSE response body = response_init(self->spoken, &reply);
    for (size_t at = 0; at < self->body.size; at += self->step) {
        size_t left = self->body.size - at;
        cubby_text piece = {self->body.data + at, left < self->step ? left : self->step};
        CUBBY_TRY(response_feed(&body, piece, error));
    }
    return response_end(&body, error);
}

/* The whole reply in brief: its text, each call as name(arguments), and how it finished. */
static cubby_value *outcome(cubby_text body, size_t step, bool remove_think,
                            const dialect *spoken) {
    canned server = {{stream_canned}, body, step, remove_think, spoken ? spoken : &dialect_chat};
    CUBBY_AUTO_VALUE cubby_value *request = CUBBY_OBJECT_OF({"messages", cubby_array()});
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    cubby_error error;
    if (model_invoke(&server.kind, &(model_call){request}, &reply, &error) < 0) {
        return cubby_string_printf("%s: %s", cubby_code_name(error.code), error.message);
    }
    const cubby_value *message = cubby_get(reply, "message");
    const cubby_value *calls = cubby_get(message, "tool_calls");
    CUBBY_AUTO_BUFFER cubby_buffer brief = cubby_buffer_init(1 << 20);
    cubby_buffer_append_text(&brief, cubby_get_text(message, "content"));
    for (size_t i = 0; i < cubby_count(calls); i++) {
        const cubby_value *function = cubby_get(cubby_at(calls, i), "function");
        cubby_buffer_printf(&brief, "%s(%s)", cubby_get_text(function, "name").data,
                            cubby_get_text(function, "arguments").data);
    }
    const cubby_value *fields = cubby_get(message, "provider_specific_fields");
    cubby_buffer_printf(&brief, "|%s", cubby_get_text(fields, "finish_reason").data);
    if (cubby_get(reply, "usage")) {
        cubby_json_write(&brief, cubby_get(reply, "usage"), NULL);
    }
    return cubby_string_take(&brief);
}

static const struct example {
    const char *body;
    const char *expected;
    bool remove_think;
    const dialect *spoken;
} examples[] = {
    {TEXT("中") TEXT("📊") DONE TEXT("late"), "中📊|stop"},
    {"\xEF\xBB\xBF: ping\r\nevent: x\r\ndata:{\"choices\":\r\ndata: "
     "[{\"delta\":{\"content\":\"a\"},"
     "\"finish_reason\":\"length\"}]}\r\n\r\n",
     "a|length"},
    {TEXT("a") "data: {\"choices\":[],\"usage\":{\"total_tokens\":3}}\r\rdata: [DONE]",
     "a|stop{\"total_tokens\":3}"},
    {"{\n\n\"choices\":[{\"message\":{\"content\":\"whole\"},\"finish_reason\":\"stop\"}]}",
     "whole|stop"},
    {DELTA("{\"content\":[{\"type\":\"text\",\"text\":\"part\"}]}") DONE, "part|stop"},

    {CALL("\"index\":7,\"id\":\"a\"," NAME("f")) CALL("\"index\":3,\"id\":\"b\"," NAME("g"))
         CALL("\"index\":7," ARGUMENTS("1")) CALL("\"index\":3," ARGUMENTS("2")) DONE,
     "f(1)g(2)|tool_calls"},
    {CALL("\"index\":0,\"id\":\"a\"," NAME("f")) CALL("\"index\":0,\"id\":\"b\"," NAME("g"))
         CALL("\"index\":0," ARGUMENTS("2")) DONE,
     "f()g(2)|tool_calls"},
    {CALL("\"index\":0,\"id\":\"a\"," NAME("f")) CALL("\"index\":1,\"id\":\"a\"," NAME("g")) DONE,
     "f()g()|tool_calls"},
    {CALL("\"index\":0,\"id\":\"a\"," NAME("f")) CALL("\"index\":0,\"id\":\"b\"," ARGUMENTS("1"))
         DONE,
     "f(1)|tool_calls"},
    {CALL(NAME("f")) CALL(ARGUMENTS("1")) CALL(NAME("g")) CALL("\"index\":1," ARGUMENTS("2")) DONE,
     "f(1)g(2)|tool_calls"},
    {CALL("\"function\":{\"name\":\"f\",\"arguments\":{\"x\":1}}") DONE, "f({\"x\":1})|tool_calls"},

    {DELTA("{\"reasoning\":\"hm\"}") TEXT("a") DONE, "<think>\nhm\n</think>\na|stop"},
    {DELTA("{\"reasoning_content\":\"hm\"}") DONE, "<think>\nhm\n</think>\n|stop"},
    {DELTA("{\"reasoning\":\"hm\"}") TEXT("<thi") TEXT("nk>x<</th") TEXT("ink> a<<t") DONE,
     "a<<t|stop", true},

    {TEXT("a"), "unavailable: the model server stopped before its reply was complete"},
    {"", "invalid: the model server's reply is malformed (not a model's reply"},
    {"<html>sk-secret</html>", "check the URL and the API): <html>[key]</html>"},
    {"data: {\"choices\":[\n\n", "invalid: the model server's reply is malformed"},
    {"data: 7\n\n", "malformed (an event is not an object)"},
    {DELTA("{\"content\":7}"), "malformed: `content` is not text"},
    {DELTA("{\"tool_calls\":[7]}"), "malformed: a tool call is not an object"},
    {"data: {\"error\":{\"message\":\"bad sk-secret\"}}\n\n", "while answering: bad [key]"},
    {"data: "
     "{\"error\":{\"code\":400,\"type\":\"exceed_context_size_error\",\"message\":\"no\"}}\n\n",
     "too_large: Context length exceeded: no"},
    {"data: "
     "{\"choices\":[{\"delta\":{\"content\":\"a\"},\"usage\":{\"cached_tokens\":4}}]}\n\n" DONE,
     "a|stop{\"cached_tokens\":4,\"prompt_tokens_details\":{\"cached_tokens\":4}}"},

    {SAID("中") SAID("b") ITEM(MESSAGE("中b")) COMPLETED(MESSAGE("中b")) SAID("late"), "中b|stop",
     false, &dialect_responses},
    {SAID("a") COMPLETED(MESSAGE("a") "," FUNCTION("f")), "af({})|tool_calls", false,
     &dialect_responses},
    {ITEM(MESSAGE("a")) ITEM(MESSAGE("b")) COMPLETED(""), "a\n\nb|stop", false, &dialect_responses},
    {ITEM(FUNCTION("f")) ITEM(FUNCTION("f")) COMPLETED(FUNCTION("f")), "f({})f({})|tool_calls",
     false, &dialect_responses},
    {"{\"error\":null,\"output\":[" MESSAGE("whole") "]}", "whole|stop", false, &dialect_responses},
    {SAID("a") ITEM(MESSAGE("a")), "stopped before its reply was complete", false,
     &dialect_responses},
    {"{\"choices\":[]}", "check the URL and the API", false, &dialect_responses},

    {BLOCK(0, "{\"type\":\"thinking\",\"thinking\":\"\"}")
         MORE(0, "{\"type\":\"thinking_delta\",\"thinking\":\"hm\"}")
             BLOCK(1, "{\"type\":\"text\",\"text\":\"a\"}") STOP("max_tokens"),
     "<think>\nhm\n</think>\na|length", false, &dialect_messages},
    {BLOCK(0, "{\"type\":\"tool_use\",\"id\":\"a\",\"name\":\"f\",\"input\":{}}")
         MORE(0, "{\"type\":\"input_json_delta\",\"partial_json\":\"1\"}")
             BLOCK(1, "{\"type\":\"tool_use\",\"id\":\"b\",\"name\":\"g\",\"input\":{\"x\":2}}")
                 STOP("tool_use"),
     "f(1)g({\"x\":2})|tool_calls", false, &dialect_messages},
    {BLOCK(0, "{\"type\":\"unheard_of\"}") EVENT("ping", "\"a\":1") STOP("refusal"),
     "|content_filter", false, &dialect_messages},
    {"{\"content\":[{\"type\":\"text\",\"text\":\"whole\"}],\"stop_reason\":\"end_turn\"}",
     "whole|stop", false, &dialect_messages},
    {BLOCK(0, "{\"type\":\"text\",\"text\":\"a\"}"), "stopped before its reply was complete", false,
     &dialect_messages},
    {STOP("model_context_window_exceeded"), "too_large: Context length exceeded", false,
     &dialect_messages},
};

static void each_dialect_reads_the_same_however_it_is_split(void **state) {
    (void)state;
    for (const struct example *each = examples; each < examples + CUBBY_COUNT(examples); each++) {
        cubby_text body = cubby_text_of(each->body);
        for (size_t step = 1; step <= body.size + 1; step++) {
            CUBBY_AUTO_VALUE cubby_value *got =
                outcome(body, step, each->remove_think, each->spoken);
            if (strchr(each->expected, '|')) {
                assert_string_equal(cubby_as_text(got).data, each->expected);
            } else {
                expect_text_holds(cubby_as_text(got).data, each->expected);
            }
        }
    }
}

static void endless_lines_and_calls_are_refused(void **state) {
    (void)state;
    CUBBY_AUTO_BUFFER cubby_buffer body = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    for (int i = 0; i <= COMPLETION_MAX_CALLS; i++) {
        cubby_buffer_append_string(&body, CALL(NAME("f")));
    }
    CUBBY_AUTO_VALUE cubby_value *calls = outcome(cubby_buffer_text(&body), 4096, false, NULL);
    expect_text_holds(cubby_as_text(calls).data, "over 256 tool calls");

    cubby_buffer_clear(&body);
    memset(cubby_buffer_extend(&body, CUBBY_MAX_MESSAGE_BYTES + 1), 'x',
           CUBBY_MAX_MESSAGE_BYTES + 1);
    CUBBY_AUTO_VALUE cubby_value *line = outcome(cubby_buffer_text(&body), 4096, false, NULL);
    expect_text_holds(cubby_as_text(line).data, "too_large: a line from the model server");
}

static void tokens_are_estimated_by_script_and_not_by_an_images_size(void **state) {
    (void)state;
    static const struct {
        const char *content;
        int64_t tokens;
    } table[] = {
        {"\"twelve chars\"", 4 + 3},
        {"\"季度报告📊\"", 4 + 5},
        {"[{\"type\":\"image_base64\",\"image_base64\":\"AAAA\"},{\"text\":\"four\"}]", 4 + 1001},
    };
    for (size_t i = 0; i < CUBBY_COUNT(table); i++) {
        cubby_value *content = NULL;
        assert_int_equal(cubby_json_parse(cubby_text_of(table[i].content), &content, NULL), 0);
        CUBBY_AUTO_VALUE cubby_value *request =
            CUBBY_OBJECT_OF({"messages", CUBBY_ARRAY_OF(CUBBY_OBJECT_OF({"content", content}))});
        assert_int_equal(model_count_tokens(request), table[i].tokens);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_dialect_reads_the_same_however_it_is_split),
        cmocka_unit_test(endless_lines_and_calls_are_refused),
        cmocka_unit_test(tokens_are_estimated_by_script_and_not_by_an_images_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
