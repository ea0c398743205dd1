/* Checks that show what was expected beside what came. */
#include "tests/unit/support/tool_check.h"

#include "box/toolset/toolset.h"

#include <cubby/encoding.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

cubby_value *check_json(const char *json) {
    CUBBY_AUTO_FREE char *text = strdup(json);
    for (char *quote = text; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    cubby_value *value = NULL;
    cubby_error error;
    if (cubby_json_parse(cubby_text_of(text), &value, &error) < 0) {
        fail_msg("%s: %s", json, error.message);
    }
    return value;
}

void check_members(const cubby_value *actual, const char *expected) {
    CUBBY_AUTO_VALUE cubby_value *wanted = check_json(expected);
    for (size_t i = 0; i < cubby_count(wanted); i++) {
        const cubby_value *member = cubby_get_text_key(actual, cubby_key_at(wanted, i));
        if (!member || !cubby_value_equals(member, cubby_at(wanted, i))) {
            fail_msg("expected %s in %.900s", expected,
                     cubby_as_text(cubby_json_string(actual)).data);
        }
    }
}

void check_holds(const char *text, const char *part) {
    if (!strstr(text, part)) {
        fail_msg("expected \"%s\" in \"%.900s\"", part, text);
    }
}

cubby_value *tool_result_take(box *box, const char *tool, cubby_value *arguments) {
    CUBBY_AUTO_VALUE cubby_value *owned = arguments;
    cubby_value *result = NULL;
    cubby_error error;
    if (toolset_call(box, tool, owned, cubby_wait_for(60000), &result, &error) < 0) {
        fail_msg("%s failed: %s", tool, error.message);
    }
    return result;
}

void tool_expect(box *box, const char *tool, const char *arguments, const char *expected) {
    CUBBY_AUTO_VALUE cubby_value *result = tool_result_take(box, tool, check_json(arguments));
    check_members(result, expected);
}

void tool_expect_refusal(box *box, const char *tool, const char *arguments, const char *part) {
    CUBBY_AUTO_VALUE cubby_value *result = tool_result_take(box, tool, check_json(arguments));
    check_members(result, "{'ok': false}");
    check_holds(cubby_get_string(result, "error", ""), part);
}
