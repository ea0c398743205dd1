/* What the chat is told of a command that is running. */
#include "plugin/commands/label.h"

#include "tests/unit/support/literal.h"

static void a_label_holds_no_secret_or_address(void **state) {
    (void)state;
    static const char *const rows[][2] = {
        {" sleep 600.5\n", "sleep 600.5"},
        {"cd /workspace/报表 && python3 train.py", "cd /workspace/报表 && python3 train.py"},
        {"./convert.sh raw/*.mov", "./convert.sh ..."},
        {"curl -H 'Authorization: Bearer sk-1' http://a", "curl -H ..."},
        {"curl http://user:word@db.internal/x.py", "curl ..."},
        {"sshpass -p 123456 ssh db", "sshpass -p ..."},
        {"mysql -pword", "mysql ..."},
        {"ping 10.0.0.5", "ping ..."},
        {"ping db.internal", "ping ..."},
        {"API_KEY=sk-1 python3 a.py", "a command"},
        {"cat\n123456", "cat ..."},
        {"echo `@all`", "echo ..."},
        {"sleep 600 ...", "sleep 600 ..."},
        {"", "a command"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *label = command_label("exec", cubby_text_of(rows[i][0]));
        assert_string_equal(cubby_as_text(label).data, rows[i][1]);
    }
    CUBBY_AUTO_VALUE cubby_value *cell = command_label("python", cubby_text_of("key = 'sk-1'"));
    assert_string_equal(cubby_as_text(cell).data, "Python code");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_label_holds_no_secret_or_address)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
