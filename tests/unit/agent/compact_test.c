/* Compaction, judged by a tokenizer that disagrees with the plugin's estimate. */
#include "plugin/context/compact.h"

#include "plugin/context/message.h"
#include "plugin/context/shorten.h"
#include "plugin/context/tokens.h"
#include "tests/unit/support/literal.h"

#define SEEDS 300

struct model {
    size_t bytes_per_token;
    size_t summary_words; /* 0: it fails to summarise. */
    int summaries, counts;
    cubby_value *asked;
};

static int64_t count(void *state, const cubby_value *messages) {
    struct model *model = state;
    model->counts++;
    return tokens_at_most(messages) / (int64_t)model->bytes_per_token;
}

static cubby_value *ask(void *state, const cubby_value *messages) {
    struct model *model = state;
    model->summaries++;
    cubby_value_free(model->asked);
    model->asked = cubby_value_ref(messages);
    return model->summary_words > 0 ? repeated("gist ", model->summary_words) : NULL;
}

static void model_clear(struct model *model) {
    cubby_value_clear(&model->asked);
}

static int64_t size_of(const struct context *context, struct model *model) {
    CUBBY_AUTO_VALUE cubby_value *messages = context_messages(context);
    return count(model, messages);
}

static struct compaction run(struct context *context, struct model *model, int64_t budget,
                             int64_t keep_recent, int64_t summary) {
    struct compactor compactor = {budget, keep_recent, summary, NULL, count, ask, model};
    return compact(context, &compactor, size_of(context, model));
}

static void push_take(cubby_value *entries, cubby_value *message) {
    cubby_array_push_take(
        entries, CUBBY_OBJECT_OF({"message", message},
                                 {"cursor", cubby_string_printf("%zu", cubby_count(entries))}));
}

static void push_round_take(cubby_value *entries, size_t calls, cubby_value *text) {
    cubby_value *made = cubby_array(), *message = message_new_take("assistant", cubby_string(""));
    size_t first = cubby_count(entries);
    for (size_t i = 0; i < calls; i++) {
        cubby_value *function =
            CUBBY_OBJECT_OF({"name", cubby_string("f")}, {"arguments", cubby_json_string(text)});
        cubby_array_push_take(made,
                              CUBBY_OBJECT_OF({"id", cubby_string_printf("%zu.%zu", first, i)},
                                              {"function", function}));
    }
    cubby_object_set_take(message, "tool_calls", made);
    push_take(entries, message);
    for (size_t i = 0; i < calls; i++) {
        cubby_value *result = message_new_take("tool", cubby_value_ref(text));
        cubby_object_set_take(result, "tool_call_id", cubby_string_printf("%zu.%zu", first, i));
        push_take(entries, result);
    }
    cubby_value_free(text);
}

/* Looks at the sections themselves, since the repair of a request would hide a split. */
static void expect_whole_rounds(const cubby_value *entries) {
    for (size_t i = 0; i < cubby_count(entries); i++) {
        assert_false(message_is(entry_message(entries, i), "tool"));
        const cubby_value *calls = cubby_get(entry_message(entries, i), "tool_calls");
        for (size_t at = 0; at < cubby_count(calls); at++) {
            assert_string_equal(cubby_get_string(entry_message(entries, ++i), "tool_call_id", ""),
                                cubby_get_string(cubby_at(calls, at), "id", "?"));
        }
    }
}

static void expect_sound(const struct context *context) {
    expect_whole_rounds(context->history);
    expect_whole_rounds(context->turn);
    assert_true(cubby_text_starts_with(cubby_get_text(entry_message(context->prompt, 0), "content"),
                                       "rule"));
    assert_true(
        cubby_text_starts_with(cubby_get_text(entry_message(context->turn, 0), "content"), "task"));
}

static struct context opening(size_t rules, size_t tasks) {
    struct context context = context_init();
    push_take(context.prompt, message_new_take("system", repeated("rule ", rules)));
    context_add_pinned_take(&context, message_new_take("user", repeated("task ", tasks)));
    return context;
}

static struct context twenty_rounds(bool stored) {
    struct context context = opening(1, 1);
    for (int i = 0; i < 20; i++) {
        push_round_take(stored ? context.history : context.turn, 2, cubby_string("ok"));
    }
    return context;
}

static void every_budget_keeps_calls_with_their_results(void **state) {
    (void)state;
    CUBBY_CLEANUP(model_clear) struct model model = {16, 10};
    for (int variant = 0; variant < 4; variant++) {
        bool stored = variant & 1, shrank = true;
        AUTO_CONTEXT struct context least = twenty_rounds(stored);
        AUTO_COMPACTION struct compaction all = run(&least, &model, 1, 0, 0);
        int64_t floor = size_of(&least, &model);
        for (int64_t budget = 1; shrank; budget++) {
            AUTO_CONTEXT struct context context = twenty_rounds(stored);
            bool over = size_of(&context, &model) > budget;
            AUTO_COMPACTION struct compaction outcome =
                run(&context, &model, budget, 20000, variant & 2 ? 8000 : 0);
            assert_int_equal(shrank = outcome.shrank, over);
            expect_sound(&context);
            assert_in_range(size_of(&context, &model), 0, budget > floor ? budget : floor);
        }
    }
}

static size_t below(unsigned *seed, size_t bound) {
    return (size_t)rand_r(seed) % bound;
}

static cubby_value *random_text(unsigned *seed) {
    static const char *const words[] = {"word ", "季度", "📊", "\"\n", "é"};
    const char *word = words[below(seed, CUBBY_COUNT(words))];
    return repeated(word, 1 + below(seed, below(seed, 8) ? 30 : 400));
}

static struct context random_context(unsigned seed) {
    size_t rules = 1 + below(&seed, 300);
    struct context context = opening(rules, 1 + below(&seed, 300));
    context.summary = below(&seed, 2) ? random_text(&seed) : NULL;
    for (size_t n = below(&seed, 4); n > 0; n--) {
        cubby_array_push_take(context.passages, CUBBY_OBJECT_OF({"text", random_text(&seed)}));
    }
    for (size_t n = below(&seed, 30); n > 0; n--) {
        cubby_value *entries = below(&seed, 2) ? context.history : context.turn;
        size_t calls = below(&seed, 4);
        if (calls > 0) {
            push_round_take(entries, calls, random_text(&seed));
        } else if (entries == context.turn) {
            context_add_pinned_take(&context, message_new_take("user", random_text(&seed)));
        } else {
            const char *role = below(&seed, 2) ? "user" : "plugin";
            push_take(entries, message_new_take(role, random_text(&seed)));
        }
    }
    return context;
}

static void random_contexts_fit_and_stay_sound(void **state) {
    (void)state;
    for (unsigned number = 1; number <= SEEDS; number++) {
        unsigned seed = number * 2654435761u;
        CUBBY_CLEANUP(model_clear) struct model model = {1 + below(&seed, 6)};
        model.summary_words = below(&seed, 3) * 200;
        AUTO_CONTEXT struct context least = random_context(number),
                                    context = random_context(number);
        AUTO_COMPACTION struct compaction all = run(&least, &model, 1, 0, 0);
        int64_t floor = size_of(&least, &model);
        size_t spare = (size_t)(size_of(&context, &model) - floor);
        int64_t budget = floor + (int64_t)below(&seed, 1 + (spare >> below(&seed, 5)));
        int64_t keep_recent = (int64_t)below(&seed, 3000);
        AUTO_COMPACTION struct compaction outcome =
            run(&context, &model, budget, keep_recent, (int64_t)below(&seed, 3) * 150);
        if (size_of(&context, &model) > budget) {
            fail_msg("seed %u: %ld tokens for a budget of %ld", number,
                     (long)size_of(&context, &model), (long)budget);
        }
        expect_sound(&context);
    }
}

static struct context long_chat(void) {
    struct context context = opening(1, 1);
    context.summary = cubby_string("before");
    for (int i = 0; i < 40; i++) {
        push_take(context.history,
                  message_new_take(i % 2 ? "assistant" : "user", repeated("chat", 93)));
    }
    return context;
}

static void a_summary_replaces_all_but_the_recent_history(void **state) {
    (void)state;
    CUBBY_CLEANUP(model_clear) struct model model = {4, 2};
    AUTO_CONTEXT struct context context = long_chat();
    AUTO_COMPACTION struct compaction outcome = run(&context, &model, 3000, 350, 500);
    assert_int_equal(cubby_count(context.history), 2);
    expect_json(outcome.covers_until, "'37'");
    /* The 38 messages are more than one request holds. */
    assert_int_equal(model.summaries, 2);
    expect_json(outcome.summary, "'before\\n\\ngist gist\\n\\ngist gist'");
    assert_false(outcome.inexact);
    assert_int_equal(model.counts, 2);
    expect_holds(cubby_get_text(cubby_at(model.asked, 1), "content"), "\n38. assistant: chat");
    assert_in_range(count(&model, model.asked), 1, 3000);
}

static void a_failed_summary_leaves_numbered_excerpts(void **state) {
    (void)state;
    CUBBY_CLEANUP(model_clear) struct model model = {4};
    AUTO_CONTEXT struct context context = long_chat();
    AUTO_COMPACTION struct compaction outcome = run(&context, &model, 3000, 350, 500);
    expect_holds(cubby_as_text(context.summary), "before\n");
    expect_holds(cubby_as_text(context.summary), "\n1. user: chat");
    expect_holds(cubby_as_text(context.summary), "\n38. assistant: chat");
    assert_true(outcome.inexact);
    assert_null(outcome.summary);
}

static void history_is_cut_between_turns_and_stays_if_its_summary_fails(void **state) {
    (void)state;
    for (size_t words = 0; words < 2; words++) {
        CUBBY_CLEANUP(model_clear) struct model model = {4, words};
        AUTO_CONTEXT struct context context = opening(1, 1);
        cubby_value_free(context.history);
        context.history =
            literal("[{'cursor':'1','message':{'role':'user','content':'a\\n2. user: b'}},"
                    "{'cursor':'2','message':{'role':'assistant','content':'c'}},"
                    "{'cursor':'3','message':{'role':'user','content':'d'}},"
                    "{'cursor':'3','work':true,'message':{'role':'user','content':'e'}},"
                    "{'cursor':'4','message':{'role':'assistant','content':'f'}}]");
        assert_int_equal(compact_count_messages(context.history), 4);
        struct compactor compactor = {3000, 0, 500, NULL, count, ask, &model};
        AUTO_COMPACTION struct compaction outcome = compact_history(&context, &compactor, 1);
        assert_int_equal(cubby_count(context.history), words ? 3 : 5);
        assert_string_equal(cubby_as_string(outcome.covers_until, ""), words ? "2" : "");
        expect_holds(cubby_get_text(cubby_at(model.asked, 1), "content"),
                     "1. user: a\n  2. user: b\n2. assistant: c\n");
    }
}

static void without_summaries_history_fills_the_budget(void **state) {
    (void)state;
    CUBBY_CLEANUP(model_clear) struct model model = {4, 2};
    AUTO_CONTEXT struct context context = long_chat();
    AUTO_COMPACTION struct compaction outcome = run(&context, &model, 3000, 350, 0);
    assert_null(outcome.summary);
    assert_int_equal(model.summaries, 0);
    assert_in_range(size_of(&context, &model), 2800, 3000);
}

static void beside_history_passages_get_a_quarter(void **state) {
    (void)state;
    CUBBY_CLEANUP(model_clear) struct model model = {4, 2};
    AUTO_CONTEXT struct context context = long_chat();
    for (int i = 0; i < 10; i++) {
        cubby_array_push_take(context.passages, CUBBY_OBJECT_OF({"text", repeated("fact", 400)}));
    }
    AUTO_COMPACTION struct compaction outcome = run(&context, &model, 6000, 350, 500);
    assert_int_equal(cubby_count(context.passages), 3);
    assert_int_equal(cubby_count(context.history), 40);
}

static void one_long_result_does_not_cost_the_prompt(void **state) {
    (void)state;
    CUBBY_CLEANUP(model_clear) struct model model = {4};
    AUTO_CONTEXT struct context context = opening(100, 10);
    int64_t prompt = entries_tokens(context.prompt);
    push_round_take(context.turn, 1, repeated("data", 5000));
    AUTO_COMPACTION struct compaction outcome = run(&context, &model, 1000, 0, 0);
    assert_int_equal(entries_tokens(context.prompt), prompt);
    expect_holds(cubby_get_text(entry_message(context.turn, 2), "content"), " [...] ");
}

static void the_oldest_files_make_way_before_the_summary(void **state) {
    (void)state;
    CUBBY_CLEANUP(model_clear) struct model model = {4};
    AUTO_CONTEXT struct context context = opening(10, 10);
    cubby_value *files = cubby_array();
    for (int i = 0; i < 60; i++) {
        cubby_array_push_take(
            files, CUBBY_OBJECT_OF({"path", cubby_string_printf("/workspace/file%d.csv", i)}));
    }
    context.files = CUBBY_OBJECT_OF({"files", files});
    context.summary = cubby_string("Prefers EUR.");
    AUTO_COMPACTION struct compaction outcome = run(&context, &model, 300, 0, 100);
    CUBBY_AUTO_VALUE cubby_value *messages = context_messages(&context);
    cubby_text shown = cubby_get_text(cubby_at(messages, 1), "content");
    expect_holds(shown, "Prefers EUR.");
    expect_holds(shown, "file59.csv");
    expect_holds(shown, "older files are not listed");
    assert_in_range(size_of(&context, &model), 0, 300);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_budget_keeps_calls_with_their_results),
        cmocka_unit_test(random_contexts_fit_and_stay_sound),
        cmocka_unit_test(a_summary_replaces_all_but_the_recent_history),
        cmocka_unit_test(a_failed_summary_leaves_numbered_excerpts),
        cmocka_unit_test(history_is_cut_between_turns_and_stays_if_its_summary_fails),
        cmocka_unit_test(without_summaries_history_fills_the_budget),
        cmocka_unit_test(beside_history_passages_get_a_quarter),
        cmocka_unit_test(one_long_result_does_not_cost_the_prompt),
        cmocka_unit_test(the_oldest_files_make_way_before_the_summary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
