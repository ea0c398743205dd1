/* Work that fits a box's limits runs, and work that does not is never taken for a success. */
#include "box/engine/internal.h"
#include "tests/unit/support/engine_fixture.h"
#include "tests/unit/support/expect.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#define MIB ((int64_t)1 << 20)
#define WAIT cubby_wait_for(60000)
#define HOG "python3 -Sc 'import time; x = b\"x\" * (80 << 20); time.sleep(600)'"

/* This many workers of 4 MiB each. */
#define CROWD(count)                                                                       \
    "python3 -Sc 'import os, time\n"                                                       \
    "for _ in range(" #count "):\n"                                                        \
    "    if not os.fork(): x = b\"x\" * (4 << 20); os.write(1, b\".\"); time.sleep(600)\n" \
    "time.sleep(600)'"

static bool soft;

static int setup(void **state) {
    engine_fixture_setup(state);
    engine_fixture *fixture = *state;
    fixture->settings.soft_limits = soft;
    engine_fixture_reopen(fixture);
    return 0;
}

static box *box_of(engine_fixture *fixture, int64_t mib, int64_t cpu_percent) {
    fixture_need_limit(fixture, "memory");
    CUBBY_AUTO_VALUE cubby_value *spec = CUBBY_OBJECT_OF({"memory_bytes", cubby_int(mib * MIB)},
                                                         {"cpu_percent", cubby_int(cpu_percent)});
    return engine_fixture_box(fixture, spec);
}

static process *start(box *box, const char *script) {
    return fixture_start(box, &(process_spec){.script = cubby_text_of(script)});
}

static void programs_see_the_size_of_the_box(void **state) {
    AUTO_BOX box *box = box_of(*state, 200, 50);
    fixture_expect(box,
                   "node -p 'os.totalmem() >> 20'; nproc; getconf _NPROCESSORS_ONLN;"
                   "cd /sys/fs/cgroup; cat memory.max cpu.max; ! echo 1 > memory.max",
                   "200\n1\n1\n209715200\n50000 100000\n");
}

static void sorts_in_a_pipe_fit(void **state) {
    AUTO_BOX box *box = box_of(*state, 32, 100);
    fixture_expect(box,
                   "export LC_ALL=C; seq 1000000 > n; sort n | uniq | wc -l;"
                   "sort -r n | sort | uniq | wc -l",
                   "1000000\n1000000\n");
}

/* Half of the box is live, and far more than the box becomes garbage. */
static void node_fits(void **state) {
    AUTO_BOX box *box = box_of(*state, 256, 100);
    fixture_expect(box,
                   "node -e 'const live = []; for (let i = 0; i < 700; i++) "
                   "live[i % 120] = new Array(1 << 17).fill(i); console.log(live.length)'",
                   "120\n");
}

static void java_fits(void **state) {
    AUTO_BOX box *box = box_of(*state, 320, 100);
    fixture_expect(box,
                   "echo 'class A { public static void main(String[] a) {"
                   "byte[][] live = new byte[150][]; for (int i = 0; i < 900; i++)"
                   "live[i % 150] = new byte[1 << 20]; System.out.println(live.length); } }'"
                   "> A.java; java -XX:TieredStopAtLevel=1 A.java",
                   "150\n");
}

static void a_pipe_that_lost_a_process_has_failed(void **state) {
    AUTO_BOX box *box = box_of(*state, 64, 100);
    for (int with_job = 0; with_job < 2; with_job++) {
        run_result result = fixture_run(box, HOG " | wc -l");
        assert_string_equal(result.out, "0\n");
        assert_int_equal(result.status.exit_code, 137);
        assert_true(result.status.lost_process);
        expect_text_holds(result.status.notice, "memory limit of 64 MiB");
        fixture_expect(box, "sleep 600 &", "");
    }
}

static void a_bystander_keeps_its_exit_code(void **state) {
    AUTO_BOX box *box = box_of(*state, 256, 100);
    AUTO_PROCESS process *bystander =
        fixture_start(box, &(process_spec){.script = cubby_text_of("cat"), .open_stdin = true});
    const char *hog = "python3 -Sc 'import time; x = b\"x\" * (270 << 20); time.sleep(600)'; true";
    assert_int_equal(fixture_run(box, hog).status.exit_code, 137);
    process_close_stdin(bystander);
    process_status status = fixture_finish(bystander).status;
    assert_int_equal(status.exit_code, 0);
    assert_false(status.lost_process);
}

static void a_lasting_program_is_told_for_that_use_alone(void **state) {
    AUTO_BOX box *box = box_of(*state, 64, 100);
    AUTO_PROCESS process *shell = fixture_start(
        box, &(process_spec){
                 .argv = (const char *[]){"sh", NULL}, .open_stdin = true, .background = true});
    const char *const uses[][2] = {{HOG " | cat; echo first\n", "first"},
                                   {"echo second\n", "second"}};
    for (size_t i = 0; i < 2; i++) {
        process_use_begin(shell, cubby_text_of("use"));
        assert_int_equal(process_write(shell, cubby_text_of(uses[i][0]), WAIT, NULL), 0);
        fixture_await_output(shell, uses[i][1]);
        assert_int_equal(process_use_end(shell).lost_process, i == 0);
    }
}

static void the_next_command_hears_of_a_killed_job(void **state) {
    AUTO_BOX box *box = box_of(*state, 64, 100);
    fixture_expect(box, "(until test -e go; do sleep 0.02; done; " HOG ") &", "");
    CUBBY_AUTO_CLOSE int workspace = -1;
    assert_int_equal(box_workspace_open(box, &workspace, NULL), 0);
    assert_int_equal(mkdirat(workspace, "go", 0755), 0);
    EVENTUALLY(strstr(fixture_box_text(box, "last_error"), "memory"));
    run_result result = fixture_run(box, "true");
    assert_int_equal(result.status.exit_code, 0);
    expect_text_holds(result.status.notice, "memory limit of 64 MiB");
}

static void a_timeout_names_the_cpu_limit_that_slowed_it(void **state) {
    AUTO_BOX box *box = box_of(*state, 64, 5);
    process_spec spec = {.script = cubby_text_of("while :; do :; done"), .timeout_ms = 1500};
    /* A loaded machine may itself give it less than its share. */
    EVENTUALLY(strstr(fixture_run_spec(box, &spec).status.notice, "CPU limit of 5 percent"));
}

static int64_t memory_of(box *box) {
    return memory_enforce(&box, 1, INT64_MAX, LIMIT_NONE);
}

/* The watchdog's own looks find these boxes within their limits, and leave them to the test's. */
static void one_look_is_enough_for_a_crowd(void **state) {
    AUTO_BOX box *large = box_of(*state, 512, 100);
    AUTO_BOX box *medium = box_of(*state, 512, 100);
    AUTO_BOX box *small = box_of(*state, 512, 100);
    AUTO_PROCESS process *many = start(large, CROWD(30));
    AUTO_PROCESS process *some = start(medium, CROWD(15));
    AUTO_PROCESS process *few = start(small, CROWD(2));
    fixture_await_output(many, "..............................");
    fixture_await_output(some, "...............");
    fixture_await_output(few, "..");

    memory_enforce(&large, 1, 80 * MIB, LIMIT_MEMORY);
    EVENTUALLY(memory_of(large) <= 95 * MIB);
    assert_true(memory_of(large) > 50 * MIB);

    memory_enforce((box *[]){large, medium, small}, 3, 90 * MIB, LIMIT_TOTAL_MEMORY);
    EVENTUALLY(memory_of(large) + memory_of(medium) + memory_of(small) <= 110 * MIB);
    assert_true(process_inspect(some).lost_process);
    assert_null(process_inspect(few).limit);
}

static bool is_paused(box *box, int pid) {
    AUTO_CENSUS census all = {0};
    census_take(box->main->proc_fd, &all);
    return census_find(&all, pid)->state == 'T';
}

static void a_signal_does_not_wait_out_a_pause(void **state) {
    AUTO_BOX box *box = box_of(*state, 64, 1);
    AUTO_PROCESS process *busy = start(box, "echo up; exec sleep 600");
    fixture_await_output(busy, "up");
    /* On a loan, it runs up a debt that takes longer to repay than any wait here. */
    AUTO_PROCESS process *debtor =
        start(box, "python3 -Sc 'import time\nwhile time.process_time() < 0.9: pass'");
    EVENTUALLY((box_lend_cpu(box), process_inspect(debtor).end != PROCESS_RUNNING));
    EVENTUALLY(is_paused(box, process_inspect(busy).pid));
    assert_int_equal(process_signal(busy, SIGUSR1, NULL), 0);
    assert_int_equal(fixture_finish(busy).status.exit_code, 128 + SIGUSR1);
}

static int any_limits_group(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(programs_see_the_size_of_the_box),
        cmocka_unit_test(sorts_in_a_pipe_fit),
        cmocka_unit_test(a_pipe_that_lost_a_process_has_failed),
        cmocka_unit_test(a_bystander_keeps_its_exit_code),
        cmocka_unit_test(a_lasting_program_is_told_for_that_use_alone),
        cmocka_unit_test(the_next_command_hears_of_a_killed_job),
        cmocka_unit_test(node_fits),
        cmocka_unit_test(java_fits),
        cmocka_unit_test(a_timeout_names_the_cpu_limit_that_slowed_it),
    };
    return cmocka_run_group_tests(tests, setup, engine_fixture_teardown);
}

static int soft_groups(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_look_is_enough_for_a_crowd),
        cmocka_unit_test(a_signal_does_not_wait_out_a_pause),
    };
    soft = true;
    print_message("Under soft limits:\n");
    return any_limits_group() + cmocka_run_group_tests(tests, setup, engine_fixture_teardown);
}

int main(void) {
    int failed = geteuid() == 0 ? fixture_as_ordinary_user(NULL, soft_groups) : soft_groups();
    soft = false;
    print_message("Under hard limits:\n");
    return failed + any_limits_group();
}
