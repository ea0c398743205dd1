/* Boxes that write much give way to the others. */
#include "box/engine/internal.h"
#include "box/tree/tree.h"
#include "tests/unit/support/engine_fixture.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

/* Ends once it has been paused and let go again, or when told to. */
#define WRITER(size)                                                                              \
    "trap 'trap : CONT; echo was paused; exit' CONT; head -c " size " /dev/zero >file; rm file\n" \
    "sleep 0.3; echo ready; until [ -e done ]; do sleep 0.02; done"

static char on_disk[32];

/* /tmp may be memory, and writing there holds nobody up. */
static int setup(void **state) {
    engine_fixture_setup(state);
    engine_fixture *fixture = *state;
    snprintf(on_disk, sizeof on_disk, "/var/tmp/cubby-test-XXXXXX");
    fixture->settings.state_dir = mkdtemp(on_disk);
    fixture->settings.cpu_percent = 100000;
    engine_fixture_reopen(fixture);
    return 0;
}

static int teardown(void **state) {
    CUBBY_AUTO_CLOSE int parent = open("/var/tmp", O_PATH | O_CLOEXEC);
    return engine_fixture_teardown(state) |
           tree_remove(parent, basename(on_disk), cubby_wait_forever(), NULL);
}

static process *start(box *box, const char *script) {
    process *started = fixture_start(box, &(process_spec){.script = cubby_text_of(script)});
    fixture_await_output(started, "ready");
    return started;
}

static bool ends_beside(process *writer, box *used) {
    fixture_expect(used, "true", "");
    return process_wait(writer, cubby_wait_for(20), NULL) == 0;
}

static void expect_never_paused(box *box, process *running) {
    fixture_expect(box, ": >done", "");
    assert_string_equal(fixture_finish(running).out, "ready\n");
}

static void only_a_box_that_writes_much_is_paused_and_only_for_another(void **state) {
    AUTO_BOX box *light = engine_fixture_box(*state, NULL);
    AUTO_BOX box *heavy = engine_fixture_box(*state, NULL);
    AUTO_BOX box *used = engine_fixture_box(*state, NULL);
    AUTO_PROCESS process *much = start(heavy, WRITER("256M"));
    AUTO_PROCESS process *little = start(light, WRITER("8M"));
    EVENTUALLY(ends_beside(much, used));
    assert_string_equal(fixture_finish(much).out, "ready\nwas paused\n");
    expect_never_paused(light, little);
}

static bool is_paused(box *box) {
    CUBBY_LOCK(&box->engine->lock);
    return box->writing.gives_way;
}

static void a_job_that_writes_much_in_an_idle_box_is_paused_too(void **state) {
    AUTO_BOX box *heavy = engine_fixture_box(*state, NULL);
    AUTO_BOX box *used = engine_fixture_box(*state, NULL);
    fixture_expect(heavy, "(head -c 256M /dev/zero >file; rm file; sleep 600) &", "");
    EVENTUALLY(fixture_run(used, "true").status.exit_code == 0 && is_paused(heavy));
}

static bool is_told_at_its_timeout(box *heavy, box *used) {
    AUTO_PROCESS process *writer = start(heavy, WRITER("256M"));
    process_spec spec = {.script = cubby_text_of("sleep 60"), .timeout_ms = 600};
    AUTO_PROCESS process *slowed = fixture_start(heavy, &spec);
    EVENTUALLY(ends_beside(slowed, used));
    process_kill(writer);
    return strstr(fixture_finish(slowed).status.notice, "the box wrote much, so it was paused");
}

static void a_timeout_tells_of_the_pause_which_ends_with_the_last_process(void **state) {
    AUTO_BOX box *heavy = engine_fixture_box(*state, NULL);
    AUTO_BOX box *used = engine_fixture_box(*state, NULL);
    EVENTUALLY(is_told_at_its_timeout(heavy, used));
    EVENTUALLY(!is_paused(heavy));
}

static int group(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_box_that_writes_much_is_paused_and_only_for_another),
        cmocka_unit_test(a_job_that_writes_much_in_an_idle_box_is_paused_too),
        cmocka_unit_test(a_timeout_tells_of_the_pause_which_ends_with_the_last_process),
    };
    return cmocka_run_group_tests(tests, setup, teardown);
}

int main(void) {
    return fixture_as_each_user(group);
}
