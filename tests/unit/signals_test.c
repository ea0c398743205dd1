/* What a signal does to a process that has caught it. Each case is a child that signals itself. */
#include "system/signals.h"
#include "system/thread.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/wait.h>

#include <cmocka.h>

static void the_set_says_what_a_signal_does(void **state) {
    (void)state;
    static const struct {
        signal_set how;
        int number;
        bool ignored;
        int status; /* After the signal has come twice; negative for death by it. */
    } cases[] = {
        {0, SIGINT, false, EXIT_SIGNALLED + SIGINT},
        {0, SIGINT, true, 0},
        {SIGNALS_EVEN_IGNORED, SIGINT, true, EXIT_SIGNALLED + SIGINT},
        {SIGNALS_EVEN_IGNORED, SIGHUP, true, 0},
        {SIGNALS_ONCE, SIGTERM, false, -SIGTERM},
        {SIGNALS_ONCE, SIGHUP, false, EXIT_SIGNALLED + SIGHUP},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        int number = cases[i].number, status;
        pid_t pid = fork();
        if (pid == 0) {
            (void)signal(number, cases[i].ignored ? SIG_IGN : SIG_DFL);
            cubby_wait wait = interrupt_catch(SIGNALS_END | cases[i].how);
            (void)raise(number);
            (void)raise(number);
            if (cases[i].status == 0) {
                signals_release(SIGNALS_END);
                (void)raise(number);
            } else if (cubby_wait_sleep(wait, 60000, "", NULL) != CUBBY_CANCELLED) {
                _exit(1);
            }
            interrupt_clear(&wait);
            _exit(signals_exit_status(0));
        }
        assert_int_equal(waitpid(pid, &status, 0), pid);
        assert_int_equal(WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status),
                         cases[i].status);
    }
}

static void *ctrl_z_while_held(void *fd) {
    SUSPEND_LATER;
    kill(getpid(), SIGTSTP);
    signals_next(cubby_wait_forever());
    (void)!write(*(int *)fd, "x", 1);
    return NULL;
}

static void ctrl_z_waits_for_a_holder_that_takes_no_signals(void **state) {
    (void)state;
    int ends[2], status;
    assert_int_equal(pipe(ends), 0);
    pid_t pid = fork();
    if (pid == 0) {
        /* The kernel stops no orphaned group, and the test's own may be one. */
        setpgid(0, 0);
        (void)signal(SIGTSTP, SIG_DFL);
        suspend_catch();
        signals_catch(0, NULL);
        sigset_t none, stop;
        sigemptyset(&none);
        sigemptyset(&stop);
        sigaddset(&stop, SIGTSTP);
        pthread_sigmask(SIG_BLOCK, &stop, NULL);
        pthread_t thread;
        thread_start(&thread, "holder", ctrl_z_while_held, &ends[1]);
        sigsuspend(&none);
        signals_post(NSIG);
        pthread_join(thread, NULL);
        _exit(0);
    }
    close(ends[1]);
    assert_int_equal(waitpid(pid, &status, WUNTRACED), pid);
    assert_true(WIFSTOPPED(status));
    kill(pid, SIGKILL);
    assert_int_equal(read(ends[0], &(char){0}, 1), 1);
    waitpid(pid, NULL, 0);
    close(ends[0]);
}

static void a_child_does_not_wake_its_parent(void **state) {
    (void)state;
    assert_int_equal(signals_catch(SIGNAL(SIGUSR1), NULL), 0);
    pid_t pid = signals_fork();
    if (pid == 0) {
        (void)raise(SIGUSR1);
        _exit(signals_next(cubby_wait_for(0)));
    }
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(WEXITSTATUS(status), SIGUSR1);
    assert_int_equal(signals_next(cubby_wait_for(0)), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_set_says_what_a_signal_does),
        cmocka_unit_test(ctrl_z_waits_for_a_holder_that_takes_no_signals),
        cmocka_unit_test(a_child_does_not_wake_its_parent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
