/* What a manifest may hold, and what LangBot is given. */
#include "sdk/runner/manifest.h"
#include "tests/unit/support/expect.h"

#include <cubby/encoding.h>
#include <setjmp.h>

#include <cmocka.h>

#define RUNNER(members) "{\"runner\": {\"usages\": [\"agent\"], " members "}}"
#define SETTING "{\"name\": \"a\", \"type\": \"text\", \"label\": {\"en_US\": \"A\"}}"

static const char smallest[] = "\xEF\xBB\xBF{\"format\": 1, \"author\": \"a\", \"name\": \"b\",\r\n"
                               "\"version\": \"1.0\", \"label\": {\"en_US\": \"箱\"},\r\n"
                               "\"description\": {\"en_US\": \"\"},\r\n"
                               "\"runner\": {\"usages\": [\"agent\"]}}\r\n\r\n";

static void a_mistake_is_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{\"format\": 2, \"new\": 1}", "has format 2, and this Cubby reads format 1"},
        {"{\"format\": \"1\"}", "must be an object with \"format\": 1"},
        {"{\"name\": \"../b\"}", "\"name\" must be"},
        {"{\"author\": \"a\\u0000b\"}", "\"author\" must be"},
        {"{\"version\": 1}", "\"version\" must be"},
        {"{\"label\": \"B\"}", "\"label\" must be"},
        {"{\"lable\": {}}", "unknown key \"lable\""},
        {"{\"runner\": []}", "\"runner\" must be of type object"},
        {"{\"runner\": {}}", "\"runner.usages\" is required"},
        {"{\"runner\": {\"usages\": [\"event\"]}}", "\"runner.events\" must be"},
        {RUNNER("\"capabilities\": {\"stream\": true}"),
         "runner.capabilities: unknown key \"stream\"; the keys here are: streaming"},
        {RUNNER("\"capabilities\": {\"streaming\": 1}"),
         "\"runner.capabilities.streaming\" must be of type boolean"},
        {RUNNER("\"permissions\": {\"tools\": [\"run\"]}"),
         "\"runner.permissions.tools[0]\" must be one of: detail, call"},
        {RUNNER("\"config\": [" SETTING ", " SETTING "]"),
         "runner.config: two settings are named \"a\""},
        {RUNNER("\"config\": [{\"name\": \"a\"}]"), "\"runner.config[0].type\" is required"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        CUBBY_AUTO_VALUE cubby_value *manifest = NULL;
        CUBBY_AUTO_VALUE cubby_value *change = NULL;
        assert_int_equal(manifest_parse(cubby_text_of(smallest), &manifest, NULL), 0);
        assert_int_equal(cubby_json_parse(cubby_text_of(cases[i][0]), &change, NULL), 0);
        cubby_object_merge(manifest, change);
        cubby_error error;
        assert_int_equal(manifest_validate(manifest, &error), CUBBY_INVALID);
        expect_text_holds(error.message, cases[i][1]);
    }
}

static void langbot_gets_what_the_manifest_leaves_out(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *manifest = NULL;
    assert_int_equal(manifest_parse(cubby_text_of(smallest), &manifest, NULL), 0);
    CUBBY_AUTO_VALUE cubby_value *documents = manifest_to_langbot(manifest);
    CUBBY_AUTO_VALUE cubby_value *spec =
        cubby_json_string(cubby_get_path(documents, "runner.spec"));
    assert_string_equal(cubby_as_text(spec).data, "{\"usages\":[\"agent\"],\"capabilities\":{},"
                                                  "\"permissions\":{},\"config\":[]}");
    assert_string_equal(
        cubby_as_text(cubby_get_path(documents, "plugin.metadata.label.en_US")).data, "箱");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mistake_is_named),
        cmocka_unit_test(langbot_gets_what_the_manifest_leaves_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
