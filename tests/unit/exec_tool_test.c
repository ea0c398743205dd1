/* The table of tools, its checks on arguments, and `exec`, in real boxes. */
#include "box/toolset/toolset.h"
#include "tests/unit/support/engine_fixture.h"
#include "tests/unit/support/tool_check.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

#define COUNT_SLEEPS "cat /proc/[0-9]*/comm 2>/dev/null | grep -c '^sleep$' || true"

static cubby_value *exec(box *box, const char *command, int timeout_sec) {
    return tool_result_take(box, "exec",
                            CUBBY_OBJECT_OF({"command", cubby_string(command)},
                                            {"timeout_sec", cubby_int(timeout_sec)}));
}

static void expect(box *box, const char *command, const char *expected) {
    CUBBY_AUTO_VALUE cubby_value *result = exec(box, command, 30);
    check_members(result, expected);
}

static void describes_tools_with_schemas(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *tools = toolset_describe();
    check_members(cubby_at(tools, 0), "{'name': 'exec', 'changes': true}");
    check_members(cubby_at(tools, 1), "{'name': 'read', 'changes': false}");
    const cubby_value *schema = cubby_get(cubby_at(tools, 1), "parameters");
    check_members(schema,
                  "{'type': 'object', 'required': ['path'], 'additionalProperties': false}");
    check_members(cubby_get_path(schema, "properties.limit"),
                  "{'type': 'integer', 'default': 2000, 'minimum': 1, 'maximum': 10000}");
    check_members(cubby_get_path(schema, "properties.encoding"), "{'enum': ['text', 'base64']}");
}

static void names_the_mistake_in_bad_arguments(void **state) {
    static const char *const rows[][3] = {
        {"exec", "{}", "\"command\" is required"},
        {"exec", "[]", "must be an object"},
        {"exec", "{'arguments': {}}", "unknown key \"arguments\"; the keys here are: command"},
        {"exec", "{'command': 1}", "must be of type string, not integer"},
        {"exec", "{'command': ''}", "must not be empty"},
        {"exec", "{'command': 'ls', 'timeout_sec': 0}", "\"timeout_sec\" must be from 1 to 86400"},
        {"exec", "{'command': 'ls', 'timeout_sec': 1.5}", "must be of type integer"},
        {"exec", "{'command': 'ls', 'env': {'A': 1}}", "\"env.A\" must be of type string"},
        {"exec", "{'command': 'ls', 'workdir': '/proc/none'}", "/proc/none"},
        {"read", "{'path': 'a\\u0000b'}", "NUL"},
        {"write", "{'path': 'a', 'content': '', 'mode': 'w'}", "one of: overwrite, append"},
    };
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    cubby_error error;
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *arguments = check_json(rows[i][1]);
        assert_int_equal(
            toolset_call(box, rows[i][0], arguments, cubby_wait_forever(), NULL, &error),
            CUBBY_INVALID);
        check_holds(error.message, rows[i][2]);
    }
    assert_int_equal(toolset_call(box, "fly", NULL, cubby_wait_forever(), NULL, &error),
                     CUBBY_NOT_FOUND);
}

static void applies_options_and_states_the_timeout(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    tool_expect(box, "exec",
                "{'command': 'pwd; echo $A >&2; exit 3', 'workdir': '/workspace/a/b',"
                " 'env': {'A': '$x y'}, 'timeout_sec': '99999', 'description': null}",
                "{'ok': false, 'status': 'completed', 'exit_code': 3, 'timeout_sec': 86400,"
                " 'stdout': '/workspace/a/b\\n', 'stderr': '$x y\\n', 'truncated': false}");
}

static void waits_neither_for_input_nor_for_background_jobs(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    expect(box, "cat; read x; echo rc=$?", "{'ok': true, 'stdout': 'rc=1\\n'}");
    expect(box, "sleep 60 & setsid sleep 60 & echo up", "{'ok': true, 'stdout': 'up\\n'}");
    expect(box, "(while :; do echo t; sleep 0.05; done) & echo up", "{'ok': true}");
    expect(box, "sleep 0.2", "{'stdout': ''}");
    assert_int_equal(box_stop(box, cubby_wait_forever(), NULL), 0);
}

static void a_timeout_keeps_the_output_and_ends_every_child(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    CUBBY_AUTO_VALUE cubby_value *result =
        exec(box, "echo begun; : > spoke; trap '' TERM; setsid sleep 60 & sleep 60", 1);
    check_members(result, "{'ok': false, 'status': 'timed_out', 'exit_code': null}");
    /* On a busy machine its second may pass before its first word. */
    if (fixture_run(box, "test -e spoke").status.exit_code == 0) {
        check_members(result, "{'stdout': 'begun\\n'}");
    }
    check_holds(cubby_get_string(result, "notice", ""), "timed out after 1 s");
    fixture_expect(box, COUNT_SLEEPS, "0\n");
}

typedef struct canceller {
    box *box;
    cubby_cancel *cancel;
} canceller;

static void *cancel_once_started(void *user) {
    canceller *canceller = user;
    fixture_run(canceller->box, "until [ -e started ]; do sleep 0.02; done");
    cubby_cancel_set(canceller->cancel);
    return NULL;
}

/* A call whose wait has ended does not wait long for the kill. */
static void await_no_sleeps(box *box) {
    EVENTUALLY(strcmp(fixture_run(box, COUNT_SLEEPS).out, "0\n") == 0);
}

static void the_end_of_the_wait_kills_the_command(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    CUBBY_AUTO_VALUE cubby_value *arguments = check_json(
        "{'command': 'setsid sleep 600 & touch started; sleep 600', 'timeout_sec': 120}");
    canceller canceller = {box, cubby_cancel_new(NULL)};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel_once_started, &canceller), 0);
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    cubby_wait wait = {CUBBY_NEVER, canceller.cancel};
    assert_int_equal(toolset_call(box, "exec", arguments, wait, &result, NULL), CUBBY_CANCELLED);
    pthread_join(thread, NULL);
    cubby_cancel_free(canceller.cancel);
    await_no_sleeps(box);

    /* A deadline that passes before the command has started is an error, with no result. */
    int code = CUBBY_TIMED_OUT;
    for (int64_t limit_ms = 1000; code == CUBBY_TIMED_OUT && limit_ms <= 16000; limit_ms *= 2) {
        code = toolset_call(box, "exec", arguments, cubby_wait_for(limit_ms), &result, NULL);
    }
    assert_int_equal(code, 0);
    check_holds(cubby_get_string(result, "notice", ""), "caller's deadline");
    await_no_sleeps(box);
}

static void output_is_cut_and_repaired_between_characters(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    expect(box, "printf '\\344\\270'; sleep 0.1; printf '\\255'", "{'stdout': '中'}");
    expect(box, "printf 'a\\000b\\377c'", "{'stdout': 'a\\u0000b\\ufffdc'}");
    for (int pad = 0; pad < 4; pad++) {
        CUBBY_AUTO_VALUE cubby_value *command = cubby_string_printf(
            "p=%.*s; printf \"$p\"; yes 📊 | head -n 50000 | tr -d '\\n'; printf \"$p\"", pad,
            "abc");
        CUBBY_AUTO_VALUE cubby_value *result = exec(box, cubby_as_text(command).data, 30);
        const char *out = cubby_get_string(result, "stdout", "");
        check_holds(out, "bytes dropped] ...\n📊");
        assert_true(cubby_text_is_utf8(cubby_text_of(out)));
        assert_null(strstr(out, "\xEF\xBF\xBD"));
    }
}

static void huge_output_keeps_head_tail_and_count(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    CUBBY_AUTO_VALUE cubby_value *result =
        exec(box, "echo START; head -c 50000000 /dev/zero | tr '\\0' x; echo FAILED; exit 3", 60);
    check_members(result, "{'exit_code': 3, 'stdout_truncated': true, 'stderr_truncated': false}");
    cubby_text out = cubby_get_text(result, "stdout");
    assert_true(cubby_text_starts_with(out, "START\nxxx") &&
                cubby_text_ends_with(out, "xFAILED\n"));
    check_holds(out.data, "[49994013 bytes dropped]");
    expect(box, "head -c 6000 /dev/zero", "{'truncated': false}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(describes_tools_with_schemas),
        cmocka_unit_test(names_the_mistake_in_bad_arguments),
        cmocka_unit_test(applies_options_and_states_the_timeout),
        cmocka_unit_test(waits_neither_for_input_nor_for_background_jobs),
        cmocka_unit_test(a_timeout_keeps_the_output_and_ends_every_child),
        cmocka_unit_test(the_end_of_the_wait_kills_the_command),
        cmocka_unit_test(output_is_cut_and_repaired_between_characters),
        cmocka_unit_test(huge_output_keeps_head_tail_and_count),
    };
    return cmocka_run_group_tests(tests, engine_fixture_setup, engine_fixture_teardown);
}
