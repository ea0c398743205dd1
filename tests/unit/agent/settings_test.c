/* Settings against the real manifest, and the keys that choose a box. */
#include "plugin/settings.h"

#include "plugin/box/reuse_key.h"
#include "sdk/core/file.h"
#include "tests/unit/support/literal.h"

static int load_manifest(void **state) {
    cubby_value *manifest = NULL;
    int status = file_read_json(MANIFEST_PATH, &manifest, NULL);
    *state = manifest;
    return status;
}

static int free_manifest(void **state) {
    cubby_value_free(*state);
    return 0;
}

static void bad_numbers_give_the_default(void **state) {
#define AT(field) offsetof(struct settings, field)
    static const struct {
        const char *key, *given;
        size_t offset;
        int64_t expected;
    } rows[] = {
        {"timeout", "20", AT(timeout_s), 20},
        {"timeout", "0", AT(timeout_s), 0},
        {"timeout", "null", AT(timeout_s), 0},
        {"timeout", "-1", AT(timeout_s), 1800},
        {"timeout", "'20'", AT(timeout_s), 1800},
        {"timeout", "9223372036854775807", AT(timeout_s), 1000000000},
        {"unknown", "1", AT(timeout_s), 1800},
        {"retrieval-top-k", "0", AT(retrieval_top_k), 5},
        {"rerank-top-k", "true", AT(rerank_top_k), 5},
        {"max-tool-iterations", "0", AT(max_iterations), 100},
        {"max-tool-iterations", "1", AT(max_iterations), 1},
        {"max-tool-result-chars", "1.5", AT(max_result_chars), 20000},
        {"context-history-fetch-limit", "null", AT(history_limit), 50},
        {"context-window-tokens", "0", AT(window_tokens), 0},
        {"context-window-tokens", "-1", AT(window_tokens), 200000},
        {"context-reserve-tokens", "[]", AT(reserve_tokens), 16384},
        {"context-keep-recent-tokens", "-5", AT(keep_recent_tokens), 20000},
        {"context-summary-tokens", "{}", AT(summary_tokens), 8000},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *context =
            CUBBY_OBJECT_OF({"config", CUBBY_OBJECT_OF({rows[i].key, literal(rows[i].given)})});
        struct settings settings = settings_read(*state, context);
        assert_int_equal(*(int64_t *)((char *)&settings + rows[i].offset), rows[i].expected);
    }
}

static void other_wrong_types_give_the_default(void **state) {
    CUBBY_AUTO_VALUE cubby_value *context =
        literal("{'config': {'box-enabled': 0, 'date-grounding': 'no', 'remove-think': 1,"
                "'tool-execution-mode': 'fast', 'prompt': 'hi', 'rerank-model': ' __none__'}}");
    struct settings settings = settings_read(*state, context);
    assert_true(settings.box_enabled && settings.date_grounding);
    assert_false(settings.remove_think || settings.serial);
    expect_json(cubby_get(cubby_at(settings.prompt, 0), "role"), "'system'");
    expect_json(settings.key_template, "'{launcher_type}_{launcher_id}'");
    expect_json_take(settings_rerank_model(&settings), "null");
}

static void only_granted_ids_are_used_once_each(void **state) {
    CUBBY_AUTO_VALUE cubby_value *context = literal(
        "{'config': {'model': {'primary': ' a ', 'reasoning': {'a': 'high', 'b': 'loud'},"
        "  'fallbacks': ['', '__none__', 'a', 'x', 7, 'b']},"
        " 'knowledge-bases': ['k2', 'x', 'k1', 'k2', 'listed']},"
        "'resources': {'models': [{'model_id': 'b', 'operations': ['invoke']}, {'model_id': 'a'}],"
        " 'knowledge_bases': [{'kb_id': 'k1'}, {'kb_id': 'k2'},"
        "  {'kb_id': 'listed', 'operations': ['list']}]}}");
    struct settings settings = settings_read(*state, context);
    cubby_value *models = NULL;
    assert_int_equal(settings_models(&settings, context, &models, NULL), 0);
    expect_json_take(models, "[{'id': 'a', 'reasoning': 'high', 'streams': true},"
                             "{'id': 'b', 'reasoning': 'provider_default', 'streams': false}]");
    expect_json_take(settings_knowledge_bases(&settings, context), "['k2', 'k1']");

    CUBBY_AUTO_VALUE cubby_value *broken = literal("{'primary': 'a', 'reasoning': 'high'}");
    settings.model = broken;
    assert_int_equal(settings_models(&settings, context, &models, NULL), CUBBY_INVALID);
}

static void the_budget_is_the_window_less_its_reserve(void **state) {
    static const struct {
        const char *context;
        int64_t expected;
    } rows[] = {
        {"{}", 200000 - 16384},
        {"{'config': {'context-window-tokens': 8000}}", 6000},
        {"{'config': {'context-window-tokens': 0}}", 0},
        {"{'runtime': {'metadata': {'model_context_window_tokens': 4000}}}", 3000},
        {"{'runtime': {'metadata': {'model_context_window_tokens': 999999}}}", 200000 - 16384},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *context = literal(rows[i].context);
        struct settings settings = settings_read(*state, context);
        assert_int_equal(settings_input_tokens(&settings, context), rows[i].expected);
    }
}

static void key_names_fall_back_in_order(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *sparse = literal(
        "{'run_id': 'r', 'variables': {'global': 'x', 'launcher_id': 'x', 'own': 1},"
        "'event': {'event_id': 'e', 'event_type': 't', 'data': {'bot_uuid': 'b'}},"
        "'conversation': {'conversation_id': 'c', 'launcher_id': null}, 'actor': {'actor_id': 'a'},"
        "'delivery': {'reply_target': {'target_type': 'group', 'target_id': 7}}}");
    expect_json_take(
        reuse_key_names(sparse),
        "{'global': 'global', 'own': 1, 'run_id': 'r', 'query_id': 'r', 'event_id': 'e',"
        "'event_type': 't', 'launcher_type': 'group', 'launcher_id': 7,"
        "'sender_id': 'a', 'conversation_id': 'c', 'bot_id': 'b'}");
    CUBBY_AUTO_VALUE cubby_value *full =
        literal("{'variables': {'query_id': 0, 'conversation_id': 'v'}, 'actor': {'actor_id': 'a'},"
                "'conversation': {'conversation_id': 'c', 'launcher_id': 'l', 'sender_id': 's'},"
                "'delivery': {'reply_target': {'target_id': 7}}}");
    expect_json_take(reuse_key_names(full), "{'global': 'global', 'query_id': 0, 'sender_id': 's',"
                                            "'conversation_id': 'v', 'launcher_id': 'l'}");
}

static void key_templates_fill_or_name_their_fault(void **state) {
    (void)state;
    static const struct {
        const char *template, *key, *fault;
    } rows[] = {
        {"'{a}_{n}'", "'群_7'"},
        {"'{{a}}-{{{a}}}'", "'{a}-{群}'"},
        {"'{braces}'", "'{a}'"},
        {"'{full}'"},
        {"'{full}x'", NULL, "over 1024"},
        {"'{full}{full}'", NULL, "over 1024"},
        {"' '", NULL, "not blank"},
        {"7", NULL, "must be text"},
        {"'{a'", NULL, "no partner"},
        {"'a}'", NULL, "no partner"},
        {"'{a{n}}'", NULL, "no partner"},
        {"'{}'", NULL, "no value"},
        {"'{missing}'", NULL, "{missing} has no value"},
        {"'{nothing}'", NULL, "{nothing} has no value"},
        {"'{a.b}'", NULL, "not a plain name"},
        {"'{a[0]}'", NULL, "not a plain name"},
        {"'{a:>4}'", NULL, "not a plain name"},
        {"'{a!r}'", NULL, "not a plain name"},
        {"'{blank}'", NULL, "key is blank"},
        {"'{nul}'", NULL, "NUL"},
    };
    CUBBY_AUTO_VALUE cubby_value *names = literal(
        "{'a': '群', 'n': 7, 'braces': '{a}', 'nothing': null, 'blank': ' ', 'nul': 'a\\u0000b'}");
    cubby_object_set_take(names, "full", repeated("📊", 1024));
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *template = literal(rows[i].template), *key = NULL;
        cubby_error error = {0};
        assert_int_equal(reuse_key_fill(template, names, &key, &error) < 0, rows[i].fault != NULL);
        if (rows[i].fault) {
            expect_holds(cubby_text_of(error.message), rows[i].fault);
        } else if (rows[i].key) {
            expect_json(key, rows[i].key);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_numbers_give_the_default),
        cmocka_unit_test(other_wrong_types_give_the_default),
        cmocka_unit_test(only_granted_ids_are_used_once_each),
        cmocka_unit_test(the_budget_is_the_window_less_its_reserve),
        cmocka_unit_test(key_names_fall_back_in_order),
        cmocka_unit_test(key_templates_fill_or_name_their_fault),
    };
    return cmocka_run_group_tests(tests, load_manifest, free_manifest);
}
