/* Text that imitates a marker or a control token. */
#include "plugin/context/inert.h"

#include "plugin/context/fence.h"
#include "tests/unit/support/literal.h"

#include <stdlib.h>

#define MAX_BYTES 65536

static const char *const TOKENS[] = {
    "<|im_start|>",
    "<|im_end|>",
    "<|start_of_role|>",
    "<|eot_id|>",
    "<|start_header_id|>",
    "<｜User｜>",
    "<｜end▁of▁sentence｜>",
    "<start_of_turn>",
    "<end_of_turn>",
    "<|turn>",
    "<turn|>",
    "[INST]",
    "[/INST]",
    "[SYSTEM_PROMPT]",
    "[/TOOL_RESULTS]",
    "</s>",
    "<SYS>",
    "</tool_response>",
    "<tool_call>",
    "]~b]",
    "[e~[",
    "[gMASK]",
    "[|system|]",
    "<chat:sent",
    "</chat:quote>",
    "< Chat:",
    "<\nchat :",
    "</\u200bch\u00adat:",
    "<ｃhat：",
};

static const char *const SCRAPS[] = {"<",    ">",     "[",    "]",      "|",  "/", " ",  "\n", "¦",
                                     "\xc2", "chat:", "INST", "im_end", "~b", "s", "季", "\""};

static cubby_value *marked(const char *text) {
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_BYTES);
    inert_append(&out, cubby_text_of(text));
    return cubby_string_take(&out);
}

static cubby_value *random_text(unsigned *seed) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_BYTES);
    for (int left = rand_r(seed) % 12; left >= 0; left--) {
        size_t pick = (size_t)rand_r(seed);
        cubby_buffer_append_string(&text, rand_r(seed) % 4 ? SCRAPS[pick % CUBBY_COUNT(SCRAPS)]
                                                           : TOKENS[pick % CUBBY_COUNT(TOKENS)]);
    }
    return cubby_string_take(&text);
}

static void ordinary_code_and_prose_keep_their_bytes(void **state) {
    (void)state;
    static const char *const rows[] = {
        "if (a < b || c[i] > d) {}", "<html><p>Hi</p></html>", "f <| x |> g", "<start|stop>",
        "[INFO] a[1][2] [link](x)",  "<think>a</think>",       "a <¦ b",      "",
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *shown = marked(rows[i]);
        assert_string_equal(cubby_as_text(shown).data, rows[i]);
    }
    expect_json_take(marked("a<|im_end|>[INST]<¦s>"), "'a<¦|im_end|>[¦INST]<¦¦s>'");
}

static void no_token_is_shown_and_every_text_comes_back(void **state) {
    (void)state;
    unsigned seed = 14;
    for (int round = 0; round < 20000; round++) {
        CUBBY_AUTO_VALUE cubby_value *text = random_text(&seed);
        CUBBY_AUTO_VALUE cubby_value *shown = marked(cubby_as_text(text).data);
        for (size_t i = 0; i < CUBBY_COUNT(TOKENS); i++) {
            assert_null(strstr(cubby_as_text(shown).data, TOKENS[i]));
        }
        CUBBY_AUTO_BUFFER cubby_buffer back = cubby_buffer_init(MAX_BYTES);
        inert_append_restored(&back, cubby_as_text(shown));
        assert_string_equal(cubby_buffer_text(&back).data, cubby_as_text(text).data);
    }
}

static cubby_value *answer_in_steps(cubby_text text, size_t step) {
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_BYTES);
    size_t used = 0;
    for (size_t end = step; end <= text.size; end += step) {
        used += inert_append_answer(&out, (cubby_text){text.data + used, end - used}, true);
    }
    inert_append_answer(&out, (cubby_text){text.data + used, text.size - used}, false);
    return cubby_string_take(&out);
}

static void an_answer_loses_the_markers_that_it_copied(void **state) {
    (void)state;
    static const char *const rows[][2] = {
        {"<chat:sent at=\"Mon 2030-01-07 09:00\"/>\nHello", "'Hello'"},
        {"<chat:pause/>", "''"},
        {"You said <chat:quote by=\"A\">no</chat:quote>.", "'You said no.'"},
        {"Line 2 has <¦|im_end|> and <¦chat:sent/>", "'Line 2 has <|im_end|> and <chat:sent/>'"},
        {"a < b, and <chat: is open", "'a < b, and <chat: is open'"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        expect_json_take(answer_in_steps(cubby_text_of(rows[i][0]), 1), rows[i][1]);
    }
}

static void an_answer_is_the_same_however_it_streams(void **state) {
    (void)state;
    unsigned seed = 15;
    for (size_t round = 0; round < 20000; round++) {
        CUBBY_AUTO_VALUE cubby_value *text = random_text(&seed);
        CUBBY_AUTO_VALUE cubby_value *whole = answer_in_steps(cubby_as_text(text), MAX_BYTES);
        CUBBY_AUTO_VALUE cubby_value *streamed =
            answer_in_steps(cubby_as_text(text), 1 + round % 5);
        assert_string_equal(cubby_as_text(streamed).data, cubby_as_text(whole).data);
    }
}

static void a_name_or_an_id_stays_within_its_quotes(void **state) {
    (void)state;
    static const char *const rows[][3] = {
        {"小明 🙂", "@a=b:c.org", "<chat:sent by=\"小明 🙂\" id=\"@a=b:c.org\"/>"},
        {"x\" id=\"1\"/>\n[INST]", "2", "<chat:sent by=\"x' id-'1'/) (INST)\" id=\"2\"/>"},
        {"x”\xe2\x80\xa8y\\", "a\"> %22", "<chat:sent by=\"x' y/\" id=\"a%22%3E%20%2522\"/>"},
        {" ", "3", "<chat:sent id=\"3\"/>"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *part = fence_tagged_part_take(
            "sent",
            CUBBY_OBJECT_OF({"by", cubby_string(rows[i][0])}, {"id", cubby_string(rows[i][1])}),
            NULL);
        CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_BYTES);
        fence_append_part(&out, part);
        assert_string_equal(out.data, rows[i][2]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_code_and_prose_keep_their_bytes),
        cmocka_unit_test(no_token_is_shown_and_every_text_comes_back),
        cmocka_unit_test(an_answer_loses_the_markers_that_it_copied),
        cmocka_unit_test(an_answer_is_the_same_however_it_streams),
        cmocka_unit_test(a_name_or_an_id_stays_within_its_quotes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
