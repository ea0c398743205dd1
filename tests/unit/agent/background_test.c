/* Which of a model's commands are meant to outlive their run. */
#include "plugin/commands/background.h"

#include "tests/unit/support/literal.h"

#include <string.h>

static void an_ampersand_makes_a_job_only_where_it_is_the_point_of_the_script(void **state) {
    (void)state;
    static const struct {
        const char *script;
        bool is_job, is_warned_of;
    } rows[] = {
        {"nohup ./a.sh > log 2>&1 &", true, true},
        {"cd x && nohup ./a.sh &> log & echo \"pid $!; ok\"", true, true},
        {"nohup a &\nPID=$!\ndisown\nsleep 2 && tail log # it's started\n", true, true},
        {"for f in *.mov; do echo $f; done; nohup a & nohup b &", true, true},
        {"nohup server & sleep 2 && curl localhost", false, true},
        {"cat > a.sh <<E\nnohup a &\nE", false, true},
        {"echo 'nohup a &'", false, true},
        {"nohup a", false, true},
        {"./a.sh &", true, true},
        {"server & sleep 2; curl localhost", false, false},
        {"a & b & wait", false, false},
        {"a && b 2>&1 |& cat", false, false},
        {"curl x?a=1\\&", false, false},
        {"a # &", false, false},
        {"echo \"a &", false, false},
        {"", false, false},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *given =
            CUBBY_OBJECT_OF({"command", cubby_string(rows[i].script)});
        CUBBY_AUTO_VALUE cubby_value *sent = background_parameters(given, "name");
        if ((sent != NULL) != rows[i].is_job ||
            background_may_be_left_by(cubby_text_of(rows[i].script)) != rows[i].is_warned_of) {
            fail_msg("%s", rows[i].script);
        }
    }
}

static void a_background_command_is_changed_only_to_wait_for_its_ampersand(void **state) {
    (void)state;
    static const char *const scripts[] = {"./a.sh", "./a.sh &"};
    for (size_t i = 0; i < CUBBY_COUNT(scripts); i++) {
        CUBBY_AUTO_VALUE cubby_value *given = CUBBY_OBJECT_OF({"command", cubby_string(scripts[i])},
                                                              {"background", cubby_bool(true)});
        CUBBY_AUTO_VALUE cubby_value *sent = background_parameters(given, "name");
        assert_int_equal(cubby_count(sent), 1);
        assert_int_equal(strstr(cubby_get_string(sent, "command", ""), "wait $!") != NULL, i);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_ampersand_makes_a_job_only_where_it_is_the_point_of_the_script),
        cmocka_unit_test(a_background_command_is_changed_only_to_wait_for_its_ampersand)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
