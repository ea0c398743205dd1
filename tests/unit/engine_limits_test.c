/* A greedy box hurts only itself, under hard limits and soft. Every hog here is bounded. */
#include "box/engine/cgroup_home.h"
#include "box/init/census.h"
#include "tests/unit/support/engine_fixture.h"
#include "tests/unit/support/expect.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#define MIB ((int64_t)1 << 20)

/* Holds this many MiB in one process, until it is killed. */
#define HOG(mib) \
    "dd if=/dev/zero bs=" #mib "M count=1 | (head -c1 >/dev/null; echo held; sleep 600)"

static bool soft;

static int setup(void **state) {
    engine_fixture_setup(state);
    engine_fixture *fixture = *state;
    fixture->settings.soft_limits = soft;
    fixture->settings.memory_bytes = 96 * MIB;
    fixture->settings.total_memory_bytes = 128 * MIB;
    fixture->settings.max_processes = 40;
    fixture->settings.disk_bytes = 8 * MIB;
    engine_fixture_reopen(fixture);
    return 0;
}

static box *box_under(engine_fixture *fixture, const char *limit, const cubby_value *spec) {
    fixture_need_limit(fixture, limit);
    return engine_fixture_box(fixture, spec);
}

static process *start(box *box, const char *script) {
    return fixture_start(box, &(process_spec){.script = cubby_text_of(script)});
}

static void expect_limit(process_status status, const char *limit, const char *flag) {
    assert_non_null(status.limit);
    assert_string_equal(status.limit, limit);
    expect_text_holds(status.notice, flag);
}

static void a_memory_hog_is_killed(void **state) {
    AUTO_BOX box *hog = box_under(*state, "memory", NULL);
    AUTO_BOX box *neighbour = engine_fixture_box(*state, NULL);
    fixture_expect(neighbour, "sleep 600 & echo $! > pid", "");
    run_result result =
        fixture_run(hog, "python3 -Sc 'import time; x = b\"x\" * (120 << 20); time.sleep(600)'");
    assert_int_equal(result.status.exit_code, 137);
    expect_limit(result.status, "memory", "96 MiB (--box-memory)");
    expect_text_holds(fixture_box_text(hog, "last_error"), "--box-memory");
    assert_null(fixture_run(hog, "sleep 0.02").status.limit);
    fixture_expect(neighbour, "kill $(cat pid)", "");
}

static void memory_held_in_files_counts(void **state) {
    AUTO_BOX box *box = box_under(*state, "memory", NULL);
    run_result result = fixture_run(
        box, "python3 -Sc 'import os, time\n"
             "for _ in range(30): os.write(os.memfd_create(\"x\"), b\"x\" * (4 << 20))\n"
             "time.sleep(600)'");
    expect_limit(result.status, "memory", "--box-memory");
}

static void all_boxes_share_a_memory_budget(void **state) {
    AUTO_BOX box *first = box_under(*state, "memory", NULL);
    AUTO_BOX box *second = engine_fixture_box(*state, NULL);
    AUTO_PROCESS process *larger = start(first, HOG(80));
    fixture_await_output(larger, "held");
    AUTO_PROCESS process *smaller = start(second, HOG(60));
    fixture_await_output(smaller, "held");
    EVENTUALLY(process_inspect(larger).limit);
    expect_limit(process_inspect(larger), "memory", "128 MiB (--total-memory)");
    assert_null(process_inspect(smaller).limit);
    box_stop(first, cubby_wait_forever(), NULL);
    box_stop(second, cubby_wait_forever(), NULL);
}

static void a_fork_storm_fills_only_its_own_box(void **state) {
    AUTO_BOX box *storm = box_under(*state, "processes", NULL);
    AUTO_BOX box *neighbour = engine_fixture_box(*state, NULL);
    run_result result = fixture_run(storm, "for i in $(seq 200); do sleep 600 & echo $i; done");
    expect_limit(result.status, "processes", "40 processes and threads (--box-processes)");
    assert_null(strstr(result.out, "40\n"));
    fixture_expect(neighbour, "for i in $(seq 25); do sleep 0.05 & done; wait; echo fine",
                   "fine\n");

    /* The storm's shell has left room for half a command. Bubblewrap's monitor leaves the other
     * half when it ends, so the first of these may still fit. */
    AUTO_PROCESS process *fitted = NULL;
    cubby_error error;
    process_spec spec = {.script = cubby_text_of("exec sleep 600")};
    int code = process_start(storm, &spec, cubby_wait_for(60000), &fitted, &error);
    if (code == 0) {
        process *refused = NULL;
        code = process_start(storm, &spec, cubby_wait_for(60000), &refused, &error);
    }
    assert_int_equal(code, CUBBY_LIMIT);
    expect_text_holds(error.message, "try again");
    fixture_expect(storm, "sleep 0.01 | cat; echo recovered", "recovered\n");
}

static void cpu_is_rationed(void **state) {
    CUBBY_AUTO_VALUE cubby_value *spec = CUBBY_OBJECT_OF({"cpu_percent", cubby_int(30)});
    AUTO_BOX box *box = box_under(*state, "cpu", spec);
    /* Load can only make it take longer. */
    run_result result = fixture_run(box, "python3 -Sc 'import time\n"
                                         "while time.process_time() < 0.5: pass'");
    assert_int_equal(result.status.exit_code, 0);
    assert_true(result.status.duration_ms > 700);
}

static void a_shells_job_is_rationed(void **state) {
    CUBBY_AUTO_VALUE cubby_value *spec = CUBBY_OBJECT_OF({"cpu_percent", cubby_int(40)});
    AUTO_BOX box *box = box_under(*state, "cpu", spec);
    const char *script = "set -m; python3 -Sc 'import time\n"
                         "while time.process_time() < 0.8: pass' | cat; echo $? $(jobs)";
    run_result result = fixture_run_spec(
        box, &(process_spec){.script = cubby_text_of(script), .shell = "bash", .terminal = true});
    assert_string_equal(result.out, "0\r\n");
    assert_true(result.status.duration_ms > 1100);
}

static void a_disk_filler_is_stopped_and_can_clean_up(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    expect_limit(fixture_run(box, "head -c 20M /dev/zero > big").status, "disk", "--box-disk");
    fixture_expect(box, "wc -c < big; rm big", "8388608\n");

    run_result result = fixture_run(
        box, "for place in . ~ /tmp; do head -c 4M /dev/zero > $place/part; done; sleep 600");
    expect_limit(result.status, "disk", "8 MiB (--box-disk)");
    expect_limit(fixture_run(box, "head -c 3M /dev/zero > more").status, "disk", "delete files");
    assert_int_equal(box_check_room(box, cubby_wait_forever(), NULL), CUBBY_LIMIT);
    fixture_expect(box, "rm part ~/part more", "");
    fixture_expect(box, "head -c 3M /dev/zero > more", "");
}

static void room_made_elsewhere_does_not_hide_a_full_box(void **state) {
    AUTO_BOX box *neighbour = engine_fixture_box(*state, NULL);
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    fixture_expect(neighbour, "head -c 7M /dev/zero > ballast", "");
    fixture_expect(box, "sleep 0.3", "");
    fixture_expect(neighbour, "rm ballast", "");
    expect_limit(fixture_run(box, "head -c 20M /dev/zero > big").status, "disk", "--box-disk");
    expect_limit(fixture_run(box, "head -c 3M /dev/zero > more").status, "disk", "delete files");
    fixture_expect(box, "wc -c < more; rm big more", "2097152\n");
}

static void moving_folders_under_the_walk_hides_nothing(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    run_result result =
        fixture_run(box, "mkdir -p $(seq -s/ 30); cd $(seq -s/ 30); mkdir -p a/x/$(seq -s/ 100) b;"
                         "python3 -S -c 'import os\nwhile 1: os.rename(\"a/x\", \"b/x\");"
                         " os.rename(\"b/x\", \"a/x\")' & cd /workspace; for n in $(seq 12); do "
                         "mkdir data$n; head -c 1M /dev/zero > data$n/part; done; sleep 600");
    expect_limit(result.status, "disk", "--box-disk");
}

static void deleted_files_that_are_open_count(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    run_result result = fixture_run(box, "exec 3>a 4>b; rm a b; head -c 6M /dev/zero >&3;"
                                         "head -c 6M /dev/zero >&4; sleep 600");
    expect_limit(result.status, "disk", "--box-disk");
}

static void nothing_is_written_far_below_the_free_disk_floor(void **state) {
    engine_fixture *fixture = *state;
    box *box = engine_fixture_box(fixture, NULL);
    fixture_expect(box, "echo kept > old", "");
    CUBBY_AUTO_FREE char *id = strdup(box_id(box));
    box_clear(&box);
    fixture->settings.min_free_disk_bytes = (int64_t)1 << 50;
    engine_fixture_reopen(fixture);

    cubby_error error;
    assert_int_equal(
        box_open(fixture->engine, &(box_key){"test", "", "new"}, BOX_CREATE, NULL, &box, &error),
        CUBBY_LIMIT);
    expect_text_holds(error.message, "--min-free-disk");
    assert_int_equal(box_open_id(fixture->engine, id, &box, NULL), 0);
    expect_limit(fixture_run(box, "echo x > old").status, "disk", "--min-free-disk");
    fixture_expect(box, "cat old; rm old", "kept\n");
    box_release(box);
}

static int kernel_group(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_memory_hog_is_killed),
        cmocka_unit_test(memory_held_in_files_counts),
        cmocka_unit_test(all_boxes_share_a_memory_budget),
        cmocka_unit_test(a_fork_storm_fills_only_its_own_box),
        cmocka_unit_test(cpu_is_rationed),
        cmocka_unit_test(a_shells_job_is_rationed),
    };
    print_message("Under %s limits:\n", soft ? "soft" : "hard");
    return cmocka_run_group_tests(tests, setup, engine_fixture_teardown);
}

static int disk_group(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_disk_filler_is_stopped_and_can_clean_up),
        cmocka_unit_test(room_made_elsewhere_does_not_hide_a_full_box),
        cmocka_unit_test(moving_folders_under_the_walk_hides_nothing),
        cmocka_unit_test(deleted_files_that_are_open_count),
        cmocka_unit_test(nothing_is_written_far_below_the_free_disk_floor),
    };
    return cmocka_run_group_tests(tests, setup, engine_fixture_teardown);
}

static int all_groups(void) {
    soft = false;
    int failed = kernel_group();
    soft = true;
    return failed + kernel_group() + disk_group();
}

static cgroup_home home;
static char delegated[32];

/* Gives the ordinary user cgroups beneath the test's own, as systemd's Delegate= would. */
static void cgroups_delegate(void) {
    for (controller i = 0; i < CONTROLLER_COUNT; i++) {
        mkdirat(home.fds[i], delegated, 0755);
        CUBBY_AUTO_CLOSE int group = openat(home.fds[i], delegated, O_RDONLY | O_CLOEXEC);
        const char *const handed[] = {".", "cgroup.procs", "cgroup.subtree_control"};
        for (size_t j = 0; j < CUBBY_COUNT(handed); j++) {
            if (fchownat(group, handed[j], ORDINARY_UID, ORDINARY_UID, 0) == 0 && j == 1) {
                kernel_file_write(group, handed[j], "0");
            }
        }
    }
}

int main(void) {
    if (geteuid() != 0) {
        return all_groups();
    }
    home = cgroup_home_open();
    snprintf(delegated, sizeof delegated, "cubby-test-%d", getpid());
    int failed = fixture_as_ordinary_user(cgroups_delegate, all_groups);
    for (controller i = 0; i < CONTROLLER_COUNT; i++) {
        char leaf[64];
        snprintf(leaf, sizeof leaf, "%s/cubby-service", delegated);
        unlinkat(home.fds[i], leaf, AT_REMOVEDIR);
        unlinkat(home.fds[i], delegated, AT_REMOVEDIR);
    }
    return failed + all_groups();
}
