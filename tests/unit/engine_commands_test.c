/* Commands in a box: their streams, their ends, and what they leave behind. */
#include "box/engine/internal.h"
#include "tests/unit/support/engine_fixture.h"
#include "tests/unit/support/expect.h"

#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include <cmocka.h>

#define COUNT_SLEEPERS "cat /proc/[0-9]*/comm | grep -c '^sleep$' || true"

static process *start(box *box, const char *script, process_spec spec) {
    spec.script = cubby_text_of(script);
    return fixture_start(box, &spec);
}

static void expect_refusal(box *box, process_spec spec, int code, const char *part) {
    process *started = NULL;
    cubby_error error;
    assert_int_equal(process_start(box, &spec, cubby_wait_for(60000), &started, &error), code);
    expect_text_holds(error.message, part);
}

static void gives_both_streams_and_the_exit_code(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    run_result result = fixture_run(box, "pwd > /dev/stdout; echo oops > /dev/stderr; exit 3");
    assert_string_equal(result.out, "/workspace\n");
    assert_string_equal(result.err, "oops\n");
    assert_int_equal(result.status.end, PROCESS_EXITED);
    assert_int_equal(result.status.exit_code, 3);
    assert_int_equal(fixture_run(box, "kill -TERM $$").status.exit_code, 128 + SIGTERM);
}

static void input_is_at_its_end_unless_opened(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    fixture_expect(box, "cat; read x; echo rc=$?", "rc=1\n");
    fixture_expect(box, "ls /proc/$$/fd", "0\n1\n2\n");

    AUTO_PROCESS process *counter = start(box, "wc -c", (process_spec){.open_stdin = true});
    CUBBY_AUTO_FREE char *bytes = calloc(1, 1000000);
    cubby_text text = {bytes, 1000000};
    assert_int_equal(process_write(counter, text, cubby_wait_for(60000), NULL), 0);
    process_close_stdin(counter);
    assert_string_equal(fixture_finish(counter).out, "1000000\n");
    assert_int_equal(process_write(counter, text, cubby_wait_for(60000), NULL), CUBBY_DISCONNECTED);

    AUTO_PROCESS process *deaf = start(box, "sleep 600", (process_spec){.open_stdin = true});
    assert_int_equal(process_write(deaf, text, cubby_wait_for(20), NULL), CUBBY_TIMED_OUT);
}

static void a_child_left_behind_holds_nothing_up(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    fixture_expect(box, "sleep 600 & echo up", "up\n");
    fixture_expect(box, "setsid sleep 600 & echo up", "up\n");
    run_result chatty =
        fixture_run(box, "(while :; do echo t; echo t >> ticks; sleep 0.01; done) & echo up");
    expect_text_holds(chatty.out, "up\n");
    fixture_expect(box, ": > ticks; until [ $(wc -l < ticks) -gt 3 ]; do sleep 0.01; done; echo on",
                   "on\n");
}

static void a_timeout_ends_every_descendant(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    fixture_expect(box, "tail -f /dev/null & echo $! > bystander", "");
    AUTO_PROCESS process *brief = start(box, "sleep 600", (process_spec){.timeout_ms = 100});
    assert_int_equal(fixture_finish(brief).status.end, PROCESS_TIMED_OUT);

    /* This one's time runs out only once it has descendants. */
    AUTO_PROCESS process *process =
        start(box, "trap '' TERM; (setsid sh -c 'echo begun; sleep 600; touch late' &); sleep 600",
              (process_spec){.timeout_ms = 600000});
    fixture_await_output(process, "begun\n");
    {
        CUBBY_LOCK(&box->engine->lock);
        process_timer_set_locked(process, 1);
    }
    run_result result = fixture_finish(process);
    assert_int_equal(result.status.end, PROCESS_TIMED_OUT);
    assert_string_equal(result.out, "begun\n");
    fixture_expect(box, COUNT_SLEEPERS "; ls; kill $(cat bystander)", "0\nbystander\n");
}

static void a_command_cannot_slip_its_keeper(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    AUTO_PROCESS process *stopper =
        start(box, "kill -STOP $PPID; setsid sleep 600 & echo up; wait", (process_spec){0});
    fixture_await_output(stopper, "up");
    process_kill(stopper);
    assert_int_equal(fixture_finish(stopper).status.end, PROCESS_KILLED);

    run_result killer = fixture_run(box, "setsid sleep 600 & kill -9 $PPID; wait");
    assert_int_equal(killer.status.exit_code, 128 + SIGKILL);
    fixture_expect(box, COUNT_SLEEPERS, "0\n");
}

static void killing_everything_leaves_the_box_usable(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    AUTO_PROCESS process *killer =
        start(box, "read go; kill -9 -1; sleep 600", (process_spec){.open_stdin = true});
    fixture_expect(box, "echo an idle keeper", "an idle keeper\n");
    process_close_stdin(killer);
    fixture_finish(killer);
    fixture_expect(box, "echo alive", "alive\n");
    assert_int_equal(fixture_box_number(box, "starts"), 1);
}

static void commands_run_side_by_side(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    fixture_expect(box, "mkfifo meeting", "");
    AUTO_PROCESS process *reader = start(box, "cat meeting", (process_spec){0});
    fixture_expect(box, "echo hello > meeting", "");
    assert_string_equal(fixture_finish(reader).out, "hello\n");
}

static void a_process_outlives_its_last_reference(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    fixture_expect(box, "mkfifo meeting", "");
    process_release(start(box, "head -c 3000000 /dev/zero; echo done > meeting",
                          (process_spec){.lossless = true, .tail_bytes = 100}));
    fixture_expect(box, "cat meeting", "done\n");
}

static void a_signal_reaches_the_group(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    AUTO_PROCESS process *process =
        start(box, "trap 'echo caught; exit 7' INT; echo up; while :; do sleep 0.05; done",
              (process_spec){0});
    fixture_await_output(process, "up");
    assert_int_equal(process_signal(process, SIGINT, NULL), 0);
    run_result result = fixture_finish(process);
    assert_string_equal(result.out, "up\ncaught\n");
    assert_int_equal(result.status.exit_code, 7);
    assert_int_equal(process_signal(process, SIGINT, NULL), CUBBY_NOT_FOUND);
}

static void a_terminal_has_a_size_and_job_control(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    /* Before each prompt, readline reads the size and writes it back, which can undo a resize. */
    const char *argv[] = {"bash", "--norc", "--noediting", NULL};
    AUTO_PROCESS process *shell = fixture_start(
        box, &(process_spec){.argv = argv, .terminal = true, .rows = 30, .columns = 100});
    cubby_wait wait = cubby_wait_for(60000);
    process_write(shell, cubby_text_of("echo $(tty) $(stty size)\n"), wait, NULL);
    fixture_await_output(shell, "/dev/pts/0 30 100");
    assert_int_equal(process_resize(shell, 40, 120, NULL), 0);
    process_write(shell, cubby_text_of("sh -c 'stty size; exec sleep 600'\n"), wait, NULL);
    fixture_await_output(shell, "40 120");
    assert_int_equal(process_signal(shell, SIGTERM, NULL), 0);
    fixture_await_output(shell, "Terminated");
    process_write(shell, cubby_text_of("exit\n"), wait, NULL);
    assert_int_equal(fixture_finish(shell).status.exit_code, 128 + SIGTERM);
}

static void long_scripts_and_environments_arrive_whole(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(1 << 22);
    cubby_buffer_append_string(&text, "wc -c <<'END'\n");
    memset(cubby_buffer_extend(&text, 2000000), 'x', 2000000);
    cubby_buffer_append_string(&text, "\nEND\nls /proc/self/fd | wc -l; cat");
    fixture_expect(box, text.data, "2000001\n4\n");

    CUBBY_AUTO_VALUE cubby_value *env =
        CUBBY_OBJECT_OF({"LONG", cubby_string_text((cubby_text){text.data + 20, 120000})});
    process_spec spec = {.script = cubby_text_of("echo ${#LONG}"), .env = env};
    assert_string_equal(fixture_run_spec(box, &spec).out, "120000\n");
    fixture_expect(box, "printf %s '\xb1\xa8' | od -An -tx1", " b1 a8\n");
}

static void variables_are_layered(void **state) {
    CUBBY_AUTO_VALUE cubby_value *spec = CUBBY_OBJECT_OF(
        {"env", CUBBY_OBJECT_OF({"A", cubby_string("box")}, {"B", cubby_string("$box 报告")})});
    AUTO_BOX box *box = engine_fixture_box(*state, spec);
    CUBBY_AUTO_VALUE cubby_value *env = CUBBY_OBJECT_OF({"A", cubby_string("process")});
    process_spec command = {.script = cubby_text_of("echo $A $B $HOME"), .env = env};
    assert_string_equal(fixture_run_spec(box, &command).out, "process $box 报告 /home/box\n");
}

static void output_keeps_its_head_and_tail(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    AUTO_PROCESS process *process = start(box, "echo first; head -c 50000000 /dev/zero; echo last",
                                          (process_spec){.head_bytes = 6, .tail_bytes = 5});
    run_result result = fixture_finish(process);
    assert_string_equal(result.out, "first\n");
    assert_int_equal(result.status.written[PROCESS_STDOUT], 50000011);
    CUBBY_AUTO_BUFFER cubby_buffer tail = cubby_buffer_init(100);
    uint64_t offset = 6;
    assert_int_equal(process_read(process, PROCESS_STDOUT, &offset, 100, &tail), 50000000);
    assert_string_equal(tail.data, "last\n");
    assert_int_equal(offset, 50000011);
}

static void lossless_output_waits_for_its_reader(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    AUTO_PROCESS process *process =
        start(box, "seq 500000", (process_spec){.lossless = true, .tail_bytes = 1000});
    assert_int_equal(process_wait(process, cubby_wait_for(100), NULL), CUBBY_TIMED_OUT);
    assert_in_range(process_inspect(process).written[0], 0, 100000);
    CUBBY_AUTO_BUFFER cubby_buffer all = cubby_buffer_init(1 << 22);
    uint64_t offsets[2] = {0};
    for (bool ended = false; !ended;) {
        assert_int_equal(process_poll(process, offsets, cubby_wait_for(60000), NULL), 0);
        ended = process_inspect(process).end != PROCESS_RUNNING;
        assert_int_equal(process_read(process, PROCESS_STDOUT, &offsets[0], SIZE_MAX, &all), 0);
        process_acknowledge(process, PROCESS_STDOUT, offsets[0]);
    }
    assert_int_equal(all.size, 3388895);
    assert_true(cubby_text_ends_with(cubby_buffer_text(&all), "\n499999\n500000\n"));
}

static void descriptors_and_the_working_directory_are_passed(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    process_spec spec = {.script = cubby_text_of("pwd >&3"),
                         .workdir = "/workspace/new/报告",
                         .make_workdir = true,
                         .fds = &ends[1],
                         .fd_count = 1};
    fixture_run_spec(box, &spec);
    close(ends[1]);
    char text[64] = "";
    assert_true(recv(ends[0], text, sizeof text - 1, MSG_WAITALL) > 0);
    assert_string_equal(text, "/workspace/new/报告\n");
    close(ends[0]);
}

static void a_bad_request_is_refused_by_name(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    cubby_text script = cubby_text_of("true");
    CUBBY_AUTO_VALUE cubby_value *env = CUBBY_OBJECT_OF({"A", cubby_int(1)});
    expect_refusal(box, (process_spec){0}, CUBBY_INVALID, "one script or one program");
    expect_refusal(box, (process_spec){.script = {"a\0b", 3}}, CUBBY_INVALID, "NUL");
    expect_refusal(box, (process_spec){.script = script, .env = env}, CUBBY_INVALID, "variable A");
    expect_refusal(box, (process_spec){.argv = (const char *[]){"no-such-program", NULL}},
                   CUBBY_NOT_FOUND, "no-such-program");
    expect_refusal(box, (process_spec){.script = script, .workdir = "/nowhere"}, CUBBY_NOT_FOUND,
                   "/nowhere");
    fixture_expect(box, "echo fine", "fine\n");
}

static int group(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_both_streams_and_the_exit_code),
        cmocka_unit_test(input_is_at_its_end_unless_opened),
        cmocka_unit_test(a_child_left_behind_holds_nothing_up),
        cmocka_unit_test(a_timeout_ends_every_descendant),
        cmocka_unit_test(a_command_cannot_slip_its_keeper),
        cmocka_unit_test(killing_everything_leaves_the_box_usable),
        cmocka_unit_test(commands_run_side_by_side),
        cmocka_unit_test(a_process_outlives_its_last_reference),
        cmocka_unit_test(a_signal_reaches_the_group),
        cmocka_unit_test(a_terminal_has_a_size_and_job_control),
        cmocka_unit_test(long_scripts_and_environments_arrive_whole),
        cmocka_unit_test(variables_are_layered),
        cmocka_unit_test(output_keeps_its_head_and_tail),
        cmocka_unit_test(lossless_output_waits_for_its_reader),
        cmocka_unit_test(descriptors_and_the_working_directory_are_passed),
        cmocka_unit_test(a_bad_request_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, engine_fixture_setup, engine_fixture_teardown);
}

int main(void) {
    return fixture_as_each_user(group);
}
