/* An engine on a temporary folder, for cmocka tests. A helper that fails, fails the test.
 *
 *   cmocka_run_group_tests(tests, engine_fixture_setup, engine_fixture_teardown)
 *   static void test(void **state) { AUTO_BOX box *box = engine_fixture_box(*state, NULL); } */
#ifndef TESTS_UNIT_SUPPORT_ENGINE_FIXTURE_H
#define TESTS_UNIT_SUPPORT_ENGINE_FIXTURE_H

#include "box/engine/process.h"

typedef struct engine_fixture {
    char folder[64];    /* Mode 0700, removed at the end; for the test's own files too. */
    char state_dir[80]; /* Inside it. */
    engine_settings settings;
    engine *engine;
    int box_count;
} engine_fixture;

/* `*state` becomes an engine_fixture with its engine open. */
int engine_fixture_setup(void **state);
int engine_fixture_teardown(void **state);

/* Closes the engine and opens it again, with `settings` as they now are. */
void engine_fixture_reopen(engine_fixture *fixture);

/* Skips the test if it wants hard limits, and the engine has none for `limit`, such as "memory". */
void fixture_need_limit(engine_fixture *fixture, const char *limit);

/* Runs a group of tests as this user and, if that is root, first as an ordinary one in a child.
 * Call it before any thread starts. Returns how many failed. */
int fixture_as_each_user(int (*group)(void));

/* Just the child, for root. `prepare`, which may be NULL, runs in it while it is still root. */
#define ORDINARY_UID 54321
int fixture_as_ordinary_user(void (*prepare)(void), int (*group)(void));

/* A member of box_describe(); text lasts until the next call. */
int64_t fixture_box_number(box *box, const char *key);
const char *fixture_box_text(box *box, const char *key);

/* Fails the test unless `condition` comes true within a minute. */
#define EVENTUALLY(condition)                                        \
    for (int64_t until_ms = cubby_now_ms() + 60000; !(condition);) { \
        assert_true(cubby_now_ms() < until_ms);                      \
        usleep(5000);                                                \
    }

/* A new box of the door "test", named 1, 2 and so on. `spec` may be NULL. */
box *engine_fixture_box(engine_fixture *fixture, const cubby_value *spec);

typedef struct run_result {
    process_status status;
    char out[8192]; /* The start of each stream, NUL-terminated. */
    char err[8192];
} run_result;

process *fixture_start(box *box, const process_spec *spec);

/* Waits until `text` has appeared in its standard output. */
void fixture_await_output(process *process, const char *text);

/* These wait for the end, for at most a minute. */
run_result fixture_finish(process *process);
run_result fixture_run_spec(box *box, const process_spec *spec);
run_result fixture_run(box *box, const char *script);

/* Runs `script`, which must exit with 0 and print exactly `expected`. */
void fixture_expect(box *box, const char *script, const char *expected);

#endif
