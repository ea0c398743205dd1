/* Parting answers from reasoning, however the text is split. */
#include <cubby/reasoning.h>
#include <setjmp.h>
#include <string.h>

/* It needs the headers above. */
#include <cmocka.h>

static const struct example {
    const char *text;
    const char *answer; /* NULL if it is the whole text. */
    bool cut;
} examples[] = {
    {"<think>\nhm\n</think>\n\n42", "42"},
    {"\n<think>hm</think>42", "42"},
    {"<think> hm </think> 42", "42"},
    {"<think></think>42", "42"},
    {"<think>They ask of `</think>`, the </think> tag.\n</think>\n42", "42"},
    {"<think>```\nhm</think>Use `<think>` and `</think>`.", "Use `<think>` and `</think>`."},
    {"<think>a</think>One.\n<think>\nb\n</think>\nTwo.", "One.\nTwo."},
    {"One.<think>hm</think> Two.", "One. Two."},
    {"<thinking>hm</thinking>\n42", "42"},
    {"<thought>hm</thought>42", "42"},
    {"[THINK]hm[/THINK]42", "42"},
    {"◁think▷想◁/think▷四", "四"},
    {"<think>想一想</think>四", "四"},
    {"<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>42",
     "42"},

    {"Six sevens.\n</think>\n\n42", "42"},
    {"Six sevens</think>42", "42"},
    {"Six sevens. </think> 42", "42"},
    {"Say \"hi\"</think>Hi", "Hi"},
    {"They ask of <think> and `<think>`.\n</think>\n42", "42"},
    {"六七四十二。</think>四十二", "四十二"},
    {"</think>42", "42"},
    {"回答“42”</think>四十二", "四十二"},
    {"Hm.</think>\"Hi\"", "\"Hi\""},
    {"I open with ``` and a language.\n</think>\n\n42", "42"},
    {"It`s so.</think>42", "42"},
    {"Hm.\n</think>\nIt ends so:\n</think>\nSee?", "It ends so:\n</think>\nSee?"},

    {"<think>\nand so on", ""},
    {"<think>and so", "", true},
    {"One.\n<think>and so", "One.\n", true},

    {"Some models open with a `<think>` tag. It is 42."},
    {"Some models open with a <think> tag. It is 42.", NULL, true},
    {"They close with `</think>`. It is 42."},
    {"They close with a </think> tag, or \"</think>\", or **</think>**."},
    {"It ends with </think>"},
    {"They write <think>like this.</think> It is 42."},
    {"They write `<think>so</think>`, between <think> and </think>."},
    {"So:\n```\n<think>\nhm\n</think>\n```\nIt is 42."},
    {"So:\n~~~xml\n<think>why</think>\n~~~\nIt is 42."},
    {"Answer so:\n<reasoning>\nyour steps\n</reasoning>\n<answer>"},
    {"It lacks:\n\n</reasoning>\n\nAdd it."},
    {"It lacks:\n\n    </think>\n\nAdd it."},
    {"R1 ends with \"done.</think>\" and then answers."},
    {"<think> is a tag. It is 42."},
    {"模型用<think>和</think>包住推理，以</think>结束。"},
    {"a < b, [1], C, ` and ◁ <thi"},
};

static void check(const struct example *example, size_t step) {
    const char *expected = example->answer ? example->answer : example->text;
    CUBBY_AUTO_REASONING_FILTER cubby_reasoning_filter filter = cubby_reasoning_filter_init(1024);
    for (const char *at = example->text; *at; at += strnlen(at, step)) {
        assert_int_equal(cubby_reasoning_filter_add(&filter, (cubby_text){at, strnlen(at, step)}),
                         0);
        if (filter.settled) {
            assert_true(cubby_text_starts_with(cubby_text_of(expected),
                                               cubby_buffer_text(&filter.answer).data));
        }
    }
    cubby_reasoning_filter_end(&filter, example->cut);
    assert_string_equal(cubby_buffer_text(&filter.answer).data, expected);
}

static void the_answer_is_whole_and_no_reasoning_is_ever_shown(void **state) {
    (void)state;
    for (size_t i = 0; i < CUBBY_COUNT(examples); i++) {
        for (size_t step = 1; step <= strlen(examples[i].text); step++) {
            check(&examples[i], step);
        }
    }
}

static void an_answer_grows_once_its_reasoning_has_ended(void **state) {
    (void)state;
    CUBBY_AUTO_REASONING_FILTER cubby_reasoning_filter filter = cubby_reasoning_filter_init(1024);
    cubby_reasoning_filter_add(&filter, cubby_text_of("Hm."));
    assert_false(filter.settled);
    cubby_reasoning_filter_add(&filter, cubby_text_of("</think>It is"));
    assert_true(filter.settled);
    assert_string_equal(filter.answer.data, "It is");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_answer_is_whole_and_no_reasoning_is_ever_shown),
        cmocka_unit_test(an_answer_grows_once_its_reasoning_has_ended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
