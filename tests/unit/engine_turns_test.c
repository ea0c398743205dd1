/* The cap on warm boxes: who waits, who makes room, and who is told. */
#include "box/engine/engine.h"
#include "box/engine/internal.h"
#include "tests/unit/support/engine_fixture.h"
#include "tests/unit/support/expect.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include <cmocka.h>

#define WAIT cubby_wait_for(60000)
#define TOLD "left running in the background was ended"
#define WITH_ENGINE(test) \
    cmocka_unit_test_setup_teardown(test, engine_fixture_setup, engine_fixture_teardown)

static void cap_set(engine_fixture *fixture, int64_t cap) {
    fixture->settings.max_warm_boxes = cap;
    engine_fixture_reopen(fixture);
}

static bool is_stopped(box *box) {
    return strcmp(fixture_box_text(box, "state"), "stopped") == 0;
}

static int64_t waiting(engine *engine) {
    CUBBY_LOCK(&engine->lock);
    return engine->waiting_count;
}

static const process_spec until_closed = {.script = {"cat", 3}, .open_stdin = true};

typedef struct caller {
    box *box;
    cubby_cancel *cancel;
    pthread_t thread;
    process *process;
    int code;
} caller;

static void *call(void *argument) {
    caller *self = argument;
    self->code = process_start(self->box, &until_closed, (cubby_wait){CUBBY_NEVER, self->cancel},
                               &self->process, NULL);
    return NULL;
}

static void queue_up(caller *self, box *box) {
    *self = (caller){box_ref(box), cubby_cancel_new(NULL)};
    int64_t before = waiting(box->engine);
    assert_int_equal(pthread_create(&self->thread, NULL, call, self), 0);
    EVENTUALLY(waiting(box->engine) > before);
}

static int caller_finish(caller *self) {
    pthread_join(self->thread, NULL);
    cubby_cancel_free(self->cancel);
    box_release(self->box);
    return self->code;
}

static void callers_are_served_in_the_order_in_which_they_came(void **state) {
    engine_fixture *fixture = *state;
    cap_set(fixture, 1);
    AUTO_BOX box *first = engine_fixture_box(fixture, NULL);
    process *running = fixture_start(first, &until_closed);
    caller callers[5], twin;
    for (size_t i = 0; i < CUBBY_COUNT(callers); i++) {
        AUTO_BOX box *box = engine_fixture_box(fixture, NULL);
        queue_up(&callers[i], box);
    }
    queue_up(&twin, callers[0].box);
    cubby_cancel_set(callers[2].cancel);
    assert_int_equal(caller_finish(&callers[2]), CUBBY_CANCELLED);
    const int64_t left[] = {3, 2, 0, 1, 0};
    for (size_t i = 0; i < CUBBY_COUNT(callers); i += i == 1 ? 2 : 1) {
        process_clear(&running);
        assert_int_equal(caller_finish(&callers[i]), 0);
        running = callers[i].process;
        if (i == 0) {
            assert_int_equal(caller_finish(&twin), 0);
            process_release(twin.process);
        }
        assert_int_equal(waiting(fixture->engine), left[i]);
    }
    process_release(running);
}

static void a_reserved_box_does_not_wait(void **state) {
    engine_fixture *fixture = *state;
    cap_set(fixture, 1);
    AUTO_BOX box *busy = engine_fixture_box(fixture, NULL);
    AUTO_BOX box *next = engine_fixture_box(fixture, NULL);
    AUTO_BOX box *reserved = engine_fixture_box(fixture, NULL);
    AUTO_PROCESS process *running = fixture_start(busy, &until_closed);
    caller waiter;
    queue_up(&waiter, next);
    box_reserve(reserved);
    fixture_expect(reserved, "echo ran", "ran\n");
    box_unreserve(reserved);
    process_clear(&running);
    assert_int_equal(caller_finish(&waiter), 0);
    process_release(waiter.process);
}

static void boxes_with_no_process_go_first_and_an_ended_job_is_told_once(void **state) {
    engine_fixture *fixture = *state;
    cap_set(fixture, 2);
    AUTO_BOX box *with_job = engine_fixture_box(fixture, NULL);
    AUTO_BOX box *plain = engine_fixture_box(fixture, NULL);
    AUTO_BOX box *third = engine_fixture_box(fixture, NULL);
    fixture_expect(with_job, "sleep 600 &", "");
    fixture_expect(plain, "true", "");
    fixture_expect(third, "sleep 600 &", "");
    assert_true(is_stopped(plain));
    assert_false(is_stopped(with_job));

    /* Only jobs are left. The older goes when half of the caller's time is up. */
    EVENTUALLY(box_start(plain, cubby_wait_for(1000), NULL) == 0);
    assert_true(is_stopped(with_job));
    assert_string_equal(fixture_run(plain, "true").status.notice, "");
    run_result result = fixture_run(with_job, "true");
    expect_text_holds(result.status.notice, TOLD);
    expect_text_holds(result.status.notice, "--max-warm-boxes");
    assert_string_equal(fixture_run(with_job, "true").status.notice, "");
}

static void a_young_job_is_spared_for_a_place_that_comes_free(void **state) {
    engine_fixture *fixture = *state;
    cap_set(fixture, 2);
    AUTO_BOX box *with_job = engine_fixture_box(fixture, NULL);
    AUTO_BOX box *busy = engine_fixture_box(fixture, NULL);
    AUTO_BOX box *next = engine_fixture_box(fixture, NULL);
    process *running = fixture_start(busy, &until_closed);
    fixture_expect(with_job, "sleep 600 &", "");
    caller waiter;
    queue_up(&waiter, next);
    process_release(running);
    assert_int_equal(caller_finish(&waiter), 0);
    process_release(waiter.process);
    assert_false(is_stopped(with_job));
}

static bool is_marked(box *box) {
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(box);
    return cubby_get_path(description, "spec.had_job") != NULL;
}

static void an_idle_stop_is_told_only_if_it_ended_a_job(void **state) {
    CUBBY_AUTO_VALUE cubby_value *soon = CUBBY_OBJECT_OF({"idle_stop_ms", cubby_int(1)});
    CUBBY_AUTO_VALUE cubby_value *never = CUBBY_OBJECT_OF({"idle_stop_ms", cubby_int(0)});
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    for (int has_job = 0; has_job < 2; has_job++) {
        AUTO_PROCESS process *shell = fixture_start(
            box, &(process_spec){
                     .argv = (const char *[]){"sh", NULL}, .terminal = true, .background = true});
        if (has_job) {
            assert_int_equal(process_write(shell, cubby_text_of("sleep 600 &\n"), WAIT, NULL), 0);
            EVENTUALLY(is_marked(box));
        }
        assert_int_equal(box_update(box, soon, NULL), 0);
        EVENTUALLY(is_stopped(box));
        assert_int_equal(box_update(box, never, NULL), 0);
        run_result result = fixture_run(box, "true");
        assert_int_equal(strstr(result.status.notice, "--idle-stop") != NULL, has_job);
    }
}

static box *named(engine *engine, const char *name) {
    box *opened = NULL;
    box_open(engine, &(box_key){"test", "", name}, BOX_FIND_OR_CREATE, NULL, &opened, NULL);
    return opened;
}

static void expect_told(engine *engine, const char *name, const char *reason) {
    AUTO_BOX box *box = named(engine, name);
    expect_text_holds(fixture_run(box, "true").status.notice, reason);
    assert_int_equal(box_stop(box, WAIT, NULL), 0);
    assert_string_equal(fixture_run(box, "true").status.notice, "");
}

static void a_restart_is_told(void **state) {
    engine_fixture *fixture = *state;
    box *box = named(fixture->engine, "job");
    fixture_expect(box, "sleep 600 &", "");
    box_release(box);
    engine_fixture_reopen(fixture);
    expect_told(fixture->engine, "job", "the service stopped");
}

static void a_killed_service_is_told(void **state) {
    engine_fixture *fixture = *state;
    engine_close(CUBBY_MOVE(fixture->engine));
    fixture->settings.soft_limits = true; /* It would leave its cgroups behind. */
    pid_t child = fork();
    if (child == 0) {
        engine_fixture_reopen(fixture);
        box *job = named(fixture->engine, "job"), *done = named(fixture->engine, "done");
        fixture_expect(job, "sleep 600 &", "");
        fixture_expect(done, "sleep 600 & echo $! > pid", "");
        EVENTUALLY(is_marked(job) && is_marked(done));
        fixture_expect(done, "kill $(cat pid)", "");
        EVENTUALLY(!is_marked(done));
        raise(SIGKILL);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    engine_fixture_reopen(fixture);
    expect_told(fixture->engine, "job", "without warning");
    AUTO_BOX box *done = named(fixture->engine, "done");
    assert_string_equal(fixture_run(done, "true").status.notice, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_ENGINE(callers_are_served_in_the_order_in_which_they_came),
        WITH_ENGINE(a_reserved_box_does_not_wait),
        WITH_ENGINE(boxes_with_no_process_go_first_and_an_ended_job_is_told_once),
        WITH_ENGINE(a_young_job_is_spared_for_a_place_that_comes_free),
        WITH_ENGINE(an_idle_stop_is_told_only_if_it_ended_a_job),
        WITH_ENGINE(a_restart_is_told),
        WITH_ENGINE(a_killed_service_is_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
