/* Servers' errors, in their own words: which are overflows, and which are worth another try. */
#include "tests/unit/support/expect.h"
#include "tools/model/refusal.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define SAYS(message) "{\"error\":{\"message\":\"" message "\"}}"
#define TYPED(type) "{\"type\":\"error\",\"error\":{\"type\":\"" type "\",\"message\":\"no\"}}"

static const struct {
    const char *server;
    int64_t status;
    const char *body;
    long long window;
} overflows[] = {
    {"OpenAI", 400,
     SAYS("This model's maximum context length is 128000 tokens. However, your "
          "messages resulted in 130001 tokens."),
     128000},
    {"OpenAI", 0, "{\"type\":\"error\",\"code\":\"context_length_exceeded\"}"},
    {"OpenAI", 400, SAYS("Your input exceeds the context window of this model.")},
    {"OpenAI", 400, SAYS("Input tokens exceed the configured limit of 272,000 tokens."), 272000},
    {"OpenAI", 429,
     SAYS("Request too large for gpt-4o on tokens per min (TPM): Limit 30000, "
          "Requested 31538."),
     30000},
    {"Anthropic", 400, SAYS("prompt is too long: 213462 tokens > 200000 maximum"), 200000},
    {"Anthropic", 400,
     SAYS("input length and `max_tokens` exceed context limit: 188240 + "
          "21333 > 200000, decrease input length"),
     200000},
    {"Anthropic", 413, TYPED("request_too_large")},
    {"Bedrock", 400, "{\"message\":\"Input is too long for requested model.\"}"},
    {"DashScope", 400,
     SAYS("<400> InternalError.Algo.InvalidParameter: Range of input length "
          "should be [1, 30720]"),
     30720},
    {"Kimi", 400,
     SAYS("Invalid request: Your request exceeded model token limit: 262144 "
          "(requested: 300000)"),
     262144},
    {"Zhipu", 400, SAYS("Prompt exceeds max length")},
    {"Zhipu", 400, SAYS("Prompt 超长")},
    {"vLLM", 400,
     "{\"object\":\"error\",\"message\":\"'max_tokens' is too large: 2000. This "
     "model's maximum context length is 4096 tokens and your request has 2104 "
     "input tokens (2000 > 4096 - 2104).\"}",
     4096},
    {"vLLM", 400,
     SAYS("The decoder prompt (length 9000) is longer than the maximum model "
          "length of 8192."),
     8192},
    {"LM Studio", 400,
     "{\"error\":\"The number of tokens to keep from the initial prompt is "
     "greater than the context length (n_keep: 5228 >= n_ctx: 4096).\"}",
     4096},
    {"LM Studio", 400,
     SAYS("Trying to keep the first 6000 tokens when context the overflows. "
          "However, the model is loaded with context length of only 4096 tokens"),
     4096},
    {"llama.cpp", 400,
     "{\"error\":{\"message\":\"the request exceeds the available context "
     "size\",\"n_prompt_tokens\":12009,\"n_ctx\":8192}}",
     8192},
    {"Groq", 400, SAYS("Please reduce the length of the messages or completion.")},
    {"Groq", 413,
     "{\"error\":{\"code\":\"rate_limit_exceeded\",\"message\":\"Request too large "
     "for model `m` on tokens per minute (TPM): Limit 6000, Requested 14810\"}}",
     6000},
    {"Gemini", 400,
     "[" SAYS("The input token count (1196265) exceeds the maximum number of "
              "tokens allowed (1048575).") "]",
     1048575},
    {"xAI", 400,
     SAYS("This model's maximum prompt length is 131072 but the request contains "
          "136973 tokens."),
     131072},
    {"Ark", 400, SAYS("Input length 203743 exceeds the maximum length 202752"), 202752},
    {"Ollama", 400, SAYS("prompt too long; exceeded max context length by 1025 tokens")},
    {"OpenRouter", 400,
     "{\"error\":{\"message\":\"Provider returned error\",\"metadata\":{\"raw\":"
     "\"{\\\"message\\\":\\\"prompt is too long: 9 tokens > 32768 maximum\\\"}\"}}}",
     32768},
    {"nginx", 413, "<html><h1>413 Request Entity Too Large</h1><hr> 1024 </html>"},
    {"a gateway", 413, SAYS("the body is over the limit of 1048576 bytes")},
};

static void an_overflow_is_known_in_every_wording_with_its_window(void **state) {
    (void)state;
    for (size_t i = 0; i < CUBBY_COUNT(overflows); i++) {
        cubby_error error;
        int code =
            refusal_explain(overflows[i].status, cubby_text_of(overflows[i].body), NULL, &error);
        CUBBY_AUTO_VALUE cubby_value *start =
            overflows[i].window
                ? cubby_string_printf("Context length exceeded (window: %lld tokens): ",
                                      overflows[i].window)
                : cubby_string("Context length exceeded: ");
        if (code != CUBBY_TOO_LARGE ||
            !cubby_text_starts_with(cubby_text_of(error.message), cubby_as_text(start).data)) {
            fail_msg("%s: %s", overflows[i].server, error.message);
        }
    }
}

static void only_what_may_pass_is_tried_again(void **state) {
    (void)state;
    static const struct {
        int64_t status;
        const char *body;
        int code;
        const char *words;
    } table[] = {
        {529, TYPED("overloaded_error"), CUBBY_BUSY, "HTTP 529"},
        {0, TYPED("overloaded_error"), CUBBY_BUSY, "HTTP 529"},
        {0, TYPED("rate_limit_error"), CUBBY_BUSY, "is limiting requests"},
        {0, "{\"type\":\"error\",\"code\":\"server_error\"}", CUBBY_BUSY, "HTTP 500"},
        {429, SAYS("Too many tokens, please wait before trying again."), CUBBY_BUSY, "limiting"},
        {429, SAYS("Rate limit reached: Limit 6000, Used 5034, Requested 1443"), CUBBY_BUSY, "429"},
        {408, "", CUBBY_BUSY, "HTTP 408"},
        {429, TYPED("insufficient_quota"), CUBBY_REMOTE, "no credit or quota left"},
        {0, "{\"error\":{\"code\":\"insufficient_quota\"}}", CUBBY_REMOTE, "no credit"},
        {402, SAYS("This request requires more credits"), CUBBY_REMOTE, "no credit"},
        {0, TYPED("invalid_request_error"), CUBBY_REMOTE, "failed while answering"},
        {400, SAYS("image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes"), CUBBY_REMOTE,
         "refused the request"},
        {400, SAYS("input image exceeds the allowed size"), CUBBY_REMOTE, "refused the request"},
        {400, SAYS("max_tokens: 32000 > 8192, which is the maximum allowed"), CUBBY_REMOTE,
         "refused the request"},
        {400,
         "{\"error\":{\"message\":\"Provider returned error\",\"metadata\":{\"raw\":"
         "\"bad sk-secret\"}}}",
         CUBBY_REMOTE, "(HTTP 400): bad [key]"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(table); i++) {
        cubby_error error;
        refusal_explain(table[i].status, cubby_text_of(table[i].body), "sk-secret", &error);
        expect_text_holds(error.message, table[i].words);
        assert_int_equal(error.code, table[i].code);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_overflow_is_known_in_every_wording_with_its_window),
        cmocka_unit_test(only_what_may_pass_is_tried_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
