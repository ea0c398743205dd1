/* The limits of the chats' log, and what LangBot's scripts are taken to be. */
#include "box/doors/langbot/purpose.h"
#include "box/tree/tree.h"
#include "tools/host/host.h"
#include "tools/host/store/address.h"
#include "tools/host/store/log_lines.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static char folder[] = "/tmp/cubby-log-XXXXXX";
static database *chats;
static cubby_error error;

static int set_up(void **state) {
    (void)state;
    return mkdtemp(folder) ? host_open_database(folder, &chats, &error) : -1;
}

static int tear_down(void **state) {
    (void)state;
    database_clear(&chats);
    CUBBY_AUTO_CLOSE int parent = open("/tmp", O_DIRECTORY | O_CLOEXEC);
    return tree_remove(parent, strrchr(folder, '/') + 1, cubby_wait_forever(), &error);
}

static void add(const char *account, const char *chat, int count) {
    CUBBY_AUTO_VALUE cubby_value *address = address_of(&(chat_name){account, chat}, NULL);
    for (int i = 0; i < count; i++) {
        CUBBY_AUTO_VALUE cubby_value *line =
            CUBBY_OBJECT_OF({"entry", CUBBY_OBJECT_OF({"number", cubby_int(i)},
                                                      {"text", cubby_string_printf("%4000d", i)})});
        assert_int_equal(log_lines_add(chats, address, line, LOG_MIN_BYTES, &(int64_t){0}, &error),
                         0);
    }
}

static cubby_value *lines_of(const char *account, const char *id) {
    CUBBY_AUTO_VALUE cubby_value *chat = CUBBY_OBJECT_OF(
        {"account", cubby_string(account)}, {"id", cubby_string(id)}, {"is_group", cubby_int(0)});
    cubby_value *lines = NULL;
    assert_int_equal(log_lines_read(chats, chat, &(int64_t){0}, &lines, &error), 0);
    return lines;
}

static void a_flood_pushes_out_only_its_own_lines_and_age_takes_all(void **state) {
    (void)state;
    add(NULL, "main", 50);
    add("matrix", "quiet", 10);
    add("matrix", "loud", 300);
    CUBBY_AUTO_VALUE cubby_value *local = lines_of(NULL, "main"),
                                 *loud = lines_of("matrix", "loud");
    CUBBY_AUTO_VALUE cubby_value *quiet = lines_of("matrix", "quiet");
    assert_int_equal(cubby_count(local), 50);
    assert_int_equal(cubby_count(quiet), 10);
    assert_in_range(cubby_count(loud), 40, LOG_MIN_BYTES / 4000 - 10);
    assert_string_equal(cubby_get_string(cubby_at(loud, 0), "kind", ""), "dropped");
    assert_int_equal(cubby_get_int(cubby_at(loud, cubby_count(loud) - 1), "number", 0), 299);

    for (int64_t ahead_ms = -60000; ahead_ms <= 60000; ahead_ms += 120000) {
        assert_int_equal(log_lines_expire(chats, cubby_epoch_ms() + ahead_ms, &error), 0);
        CUBBY_AUTO_VALUE cubby_value *left = lines_of("matrix", "quiet");
        assert_int_equal(cubby_count(left), ahead_ms < 0 ? 10 : 0);
    }
}

static void a_models_command_is_never_housekeeping(void **state) {
    (void)state;
    static const struct {
        const char *script, *variables, *purpose, *command;
    } cases[] = {
        {"{ cubby_command='echo '\\''a\n'\\'''\nexport TZ='UTC'", "{}", "exec", "echo 'a\n'"},
        {"{ cubby_command='{ cubby_out=; id'\n", "{\"CUBBY_UNSEEN\":\"1\"}", "exec",
         "{ cubby_out=; id"},
        {"{ cubby_command='ls'; id\n", "{}", "exec", ""},
        {"cd x && id", "{\"CUBBY_UNSEEN\":\"1\",\"CUBBY_SCREEN\":\"\"}", "exec", ""},
        {"{ cubby_call='{\"tool\":\"python\",\"parameters\":{\"code\":\"1\"}}'\n", "{}", "python",
         "1"},
        {"{ cubby_call='{\"tool\":\"shell\",\"parameters\":null}'\n", "{}", "housekeeping", ""},
        {"PYTHON_BIN=$(x); y\nimport os\npath = \"a\"\noffset = 1\nif x:\n", "{}", "file tool",
         "path = \"a\"\noffset = 1"},
        {"programs=", "{\"CUBBY_UNSEEN\":\"1\"}", "housekeeping", ""},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        cubby_value *variables = NULL;
        assert_int_equal(cubby_json_parse(cubby_text_of(cases[i].variables), &variables, &error),
                         0);
        CUBBY_AUTO_VALUE cubby_value *spec =
            CUBBY_OBJECT_OF({"cmd", cubby_string(cases[i].script)}, {"env", variables});
        CUBBY_AUTO_VALUE cubby_value *found = purpose_of(spec);
        assert_string_equal(cubby_get_string(found, "purpose", ""), cases[i].purpose);
        assert_string_equal(cubby_get_string(found, "command", ""), cases[i].command);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_pushes_out_only_its_own_lines_and_age_takes_all),
        cmocka_unit_test(a_models_command_is_never_housekeeping),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
