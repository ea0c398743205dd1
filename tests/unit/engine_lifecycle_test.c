/* Boxes from creation to deletion, through stops, deaths and restarts. */
#include "box/engine/internal.h"
#include "box/init/census.h"
#include "sdk/core/file.h"
#include "tests/unit/support/engine_fixture.h"
#include "tests/unit/support/expect.h"

#include <dirent.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cmocka.h>

#define WAIT cubby_wait_for(60000)
#define WITH_ENGINE(test) \
    cmocka_unit_test_setup_teardown(test, engine_fixture_setup, engine_fixture_teardown)

static box *find(engine_fixture *fixture, const char *name) {
    box *found = NULL;
    box_open(fixture->engine, &(box_key){"test", "", name}, BOX_FIND, NULL, &found, NULL);
    return found;
}

static bool exists(engine_fixture *fixture, const char *name) {
    AUTO_BOX box *box = find(fixture, name);
    return box != NULL;
}

static bool is_stopped(box *box) {
    return strcmp(fixture_box_text(box, "state"), "stopped") == 0;
}

static process *start(box *box, const char *script, bool background) {
    return fixture_start(
        box, &(process_spec){.script = cubby_text_of(script), .background = background});
}

static int entries_in(int parent_fd, const char *name) {
    struct dirent **items = NULL;
    int count = scandirat(parent_fd, name, &items, NULL, NULL);
    for (int i = 0; i < count; i++) {
        free(items[i]);
    }
    free(items);
    return count - 2;
}

static void a_box_is_known_by_door_tenant_and_name(void **state) {
    engine *engine = ((engine_fixture *)*state)->engine;
    box_key key = {"chat", "bot", "群 1'; --"};
    AUTO_BOX box *made = NULL;
    AUTO_BOX box *again = NULL;
    AUTO_BOX box *other = NULL;
    assert_int_equal(box_open(engine, &key, BOX_FIND, NULL, &made, NULL), CUBBY_NOT_FOUND);
    assert_int_equal(box_open(engine, &key, BOX_CREATE, NULL, &made, NULL), 0);
    assert_int_equal(box_open(engine, &key, BOX_CREATE, NULL, &again, NULL), CUBBY_EXISTS);
    assert_int_equal(box_open(engine, &key, BOX_FIND_OR_CREATE, NULL, &again, NULL), 0);
    assert_ptr_equal(made, again);
    assert_int_equal(
        box_open(engine, &(box_key){"mcp", "bot", key.name}, BOX_CREATE, NULL, &other, NULL), 0);
    assert_string_not_equal(box_id(made), box_id(other));

    AUTO_BOX box *third = NULL;
    box_open(engine, &(box_key){"chat", "bot", "b"}, BOX_CREATE, NULL, &third, NULL);
    assert_int_equal(box_rename(third, key.name, NULL), CUBBY_EXISTS);
    assert_int_equal(box_rename(third, "c", NULL), 0);
    CUBBY_AUTO_VALUE cubby_value *boxes = NULL;
    assert_int_equal(engine_list(engine, "mcp", NULL, &boxes, NULL), 0);
    assert_int_equal(cubby_count(boxes), 1);
    assert_string_equal(cubby_get_string(cubby_at(boxes, 0), "id", ""), box_id(other));
    assert_string_equal(fixture_box_text(third, "name"), "c");
}

static void a_spec_is_checked_and_capped(void **state) {
    engine_fixture *fixture = *state;
    CUBBY_AUTO_VALUE cubby_value *spec =
        CUBBY_OBJECT_OF({"memory_bytes", cubby_int((int64_t)1 << 50)},
                        {"max_processes", cubby_int(20)}, {"had_shell", cubby_bool(true)});
    AUTO_BOX box *box = engine_fixture_box(fixture, spec);
    assert_int_equal(fixture_box_number(box, "limits.memory_bytes"),
                     fixture->settings.memory_bytes);
    assert_int_equal(fixture_box_number(box, "limits.max_processes"), 20);
    const char *const bad[] = {"memory", "disk_bytes", "env", "ephemeral"};
    for (size_t i = 0; i < CUBBY_COUNT(bad); i++) {
        CUBBY_AUTO_VALUE cubby_value *changes = CUBBY_OBJECT_OF({bad[i], cubby_int(-1)});
        cubby_error error;
        assert_int_equal(box_update(box, changes, &error), CUBBY_INVALID);
        expect_text_holds(error.message, bad[i]);
    }
    CUBBY_AUTO_VALUE cubby_value *removal = CUBBY_OBJECT_OF({"max_processes", cubby_null()});
    assert_int_equal(box_update(box, removal, NULL), 0);
    assert_int_equal(fixture_box_number(box, "limits.max_processes"), 512);
}

static void files_outlive_the_engine_but_tmp_does_not(void **state) {
    engine_fixture *fixture = *state;
    CUBBY_AUTO_VALUE cubby_value *ephemeral = CUBBY_OBJECT_OF({"ephemeral", cubby_bool(true)});
    box *box = engine_fixture_box(fixture, NULL);
    box_release(engine_fixture_box(fixture, ephemeral));
    fixture_expect(box, "head -c 1M /dev/zero > a; touch ~/b /tmp/c; chmod 0 . ~ /tmp", "");
    box_clear(&box);
    engine_fixture_reopen(fixture);
    assert_false(exists(fixture, "2"));
    box = find(fixture, "1");
    assert_in_range(fixture_box_number(box, "size_bytes"), 1 << 20, 2 << 20);
    fixture_expect(box, "ls; ls ~; ls /tmp", "a\nb\n");
    assert_int_equal(fixture_box_number(box, "starts"), 2);
    box_release(box);
}

static void deleting_ends_processes_and_removes_files(void **state) {
    engine_fixture *fixture = *state;
    AUTO_BOX box *box = engine_fixture_box(fixture, NULL);
    fixture_expect(box, "mkdir -p a/b; touch a/b/c; chmod 0 a/b a", "");
    AUTO_PROCESS process *sleeper = start(box, "sleep 600", false);
    assert_int_equal(box_delete(box, WAIT, NULL), 0);
    assert_int_equal(process_inspect(sleeper).end, PROCESS_LOST);
    expect_text_holds(process_inspect(sleeper).notice, "deleted");
    assert_int_equal(box_start(box, WAIT, NULL), CUBBY_NOT_FOUND);
    assert_false(exists(fixture, "1"));
    assert_int_equal(entries_in(engine_state_fd(fixture->engine), "boxes"), 0);
    EVENTUALLY(entries_in(engine_state_fd(fixture->engine), "trash") == 0);
}

static void only_an_idle_box_stops(void **state) {
    CUBBY_AUTO_VALUE cubby_value *spec = CUBBY_OBJECT_OF({"idle_stop_ms", cubby_int(200)});
    AUTO_BOX box *box = engine_fixture_box(*state, spec);
    process_spec until_told = {.script = cubby_text_of("sleep 0.6; cat; echo done"),
                               .open_stdin = true};
    AUTO_PROCESS process *busy = fixture_start(box, &until_told);
    AUTO_PROCESS process *server = start(box, "sleep 600", true);
    process_use_begin(server, cubby_text_of("a call"));
    process_close_stdin(busy);
    assert_string_equal(fixture_finish(busy).out, "done\n");
    assert_int_equal(process_wait(server, cubby_wait_for(400), NULL), CUBBY_TIMED_OUT);
    assert_string_equal(fixture_box_text(box, "state"), "busy");
    assert_int_equal(box_hold(box, WAIT, NULL), 0);
    assert_int_equal(process_use_end(server).end, PROCESS_RUNNING);
    box_unhold(box);
    expect_text_holds(fixture_finish(server).status.notice, "--idle-stop");
    EVENTUALLY(is_stopped(box));
}

static void retention_counts_across_restarts(void **state) {
    engine_fixture *fixture = *state;
    CUBBY_AUTO_VALUE cubby_value *lasting = CUBBY_OBJECT_OF({"retention_ms", cubby_int(0)});
    box *box = engine_fixture_box(fixture, NULL);
    fixture_expect(box, "touch a", "");
    box_clear(&box);
    box_release(engine_fixture_box(fixture, lasting));
    fixture->settings.retention_ms = 300;
    engine_fixture_reopen(fixture);
    EVENTUALLY(!exists(fixture, "1"));
    assert_int_equal(entries_in(engine_state_fd(fixture->engine), "boxes"), 0);
    assert_true(exists(fixture, "2"));
}

static void the_cap_stops_the_longest_idle_and_spares_the_busy(void **state) {
    engine_fixture *fixture = *state;
    fixture->settings.max_warm_boxes = 2;
    fixture->settings.max_boxes = 3;
    engine_fixture_reopen(fixture);
    AUTO_BOX box *first = engine_fixture_box(fixture, NULL);
    AUTO_BOX box *second = engine_fixture_box(fixture, NULL);
    AUTO_BOX box *third = engine_fixture_box(fixture, NULL);
    fixture_expect(first, "true", "");
    fixture_expect(second, "true", "");
    fixture_expect(first, "true", "");
    AUTO_PROCESS process *one = start(third, "sleep 600", false);
    assert_true(is_stopped(second));
    AUTO_PROCESS process *two = start(first, "sleep 600", false);
    assert_int_equal(fixture_box_number(first, "starts"), 1);

    cubby_error error;
    assert_int_equal(box_start(second, cubby_wait_for(50), &error), CUBBY_BUSY);
    expect_text_holds(error.message, "--max-warm-boxes");
    assert_int_equal(process_inspect(one).end + process_inspect(two).end, PROCESS_RUNNING);
    box *fourth = NULL;
    assert_int_equal(
        box_open(fixture->engine, &(box_key){"test", "", "4"}, BOX_CREATE, NULL, &fourth, &error),
        CUBBY_LIMIT);
    expect_text_holds(error.message, "--max-boxes");
}

static void a_death_is_told_and_the_box_starts_again(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    AUTO_PROCESS process *process = start(box, "touch kept; echo up; sleep 600", false);
    fixture_await_output(process, "up");
    census_signal(box->main->proc_fd, 1, SIGKILL);
    run_result result = fixture_finish(process);
    assert_int_equal(result.status.end, PROCESS_LOST);
    expect_text_holds(result.status.notice, "the box died");
    fixture_expect(box, "ls", "kept\n");
    expect_text_holds(fixture_box_text(box, "last_error"), "the box died");
}

static void *hang_up_on_request(void *socket) {
    recv(*(int *)socket, &(char){0}, 1, 0);
    cubby_fd_clear(socket);
    return NULL;
}

static void a_command_whose_start_is_never_answered_is_lost(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    fixture_expect(box, "touch kept", "");
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
    {
        CUBBY_LOCK(&box->engine->lock);
        cubby_fd_clear(&box->main->keeper_fd);
        box->main->keeper_fd = ends[0];
    }
    pthread_t keeper;
    assert_int_equal(pthread_create(&keeper, NULL, hang_up_on_request, &ends[1]), 0);
    process_status status = fixture_run(box, "true").status;
    pthread_join(keeper, NULL);
    assert_int_equal(status.end, PROCESS_LOST);
    expect_text_holds(status.notice, "the box died");
    fixture_expect(box, "ls", "kept\n");
}

static bool has_lost_its_monitor(box *box) {
    CUBBY_LOCK(&box->engine->lock);
    return box->main->launch_pid == 0 && box->main->heir_fd < 0;
}

static void a_box_that_lasts_needs_no_process_outside_it(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    AUTO_PROCESS process *sleeper = start(box, "sleep 600", false);
    EVENTUALLY(has_lost_its_monitor(box));
    char path[64], name[32];
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", box->main->exit.fd);
    pid_t pid = (pid_t)kernel_file_number(AT_FDCWD, path, "Pid:");
    snprintf(path, sizeof path, "/proc/%d/comm", pid);
    kernel_file_read(AT_FDCWD, path, name, sizeof name);
    assert_string_equal(name, "cubby-init\n");
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    assert_int_equal(kernel_file_number(AT_FDCWD, path, "PPid:"), getpid());
    fixture_expect(box, "echo still here", "still here\n");
    assert_int_equal(process_inspect(sleeper).end, PROCESS_RUNNING);

    kill(pid, SIGKILL);
    assert_int_equal(fixture_finish(sleeper).status.end, PROCESS_LOST);
    EVENTUALLY(is_stopped(box));
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

/* Runs commands in a few shared boxes, and returns NULL if none went wrong. */
static void *churn(void *engine) {
    for (int round = 0; round < 12; round++) {
        char name[] = {(char)('a' + (gettid() + round / 2) % 4), '\0'};
        AUTO_BOX box *box = NULL;
        AUTO_PROCESS process *process = NULL;
        process_spec spec = {.script = cubby_text_of("echo hi")};
        if (box_open(engine, &(box_key){"test", "", name}, BOX_FIND_OR_CREATE, NULL, &box, NULL)) {
            return "open";
        }
        if (process_start(box, &spec, WAIT, &process, NULL) == 0 &&
            process_wait(process, WAIT, NULL) < 0) {
            return "wait";
        }
        if (round % 4 == 3 &&
            (round == 7 ? box_delete : box_stop)(box, WAIT, NULL) == CUBBY_TIMED_OUT) {
            return "stop";
        }
    }
    return NULL;
}

static void *first_message(void *engine) {
    AUTO_BOX box *box = NULL;
    box_key key = {"test", "", "shared"};
    bool ready = box_open(engine, &key, BOX_FIND_OR_CREATE, NULL, &box, NULL) == 0 &&
                 box_start(box, WAIT, NULL) == 0;
    return ready ? NULL : "start";
}

static void run_at_once(void *(*job)(void *), engine *engine) {
    pthread_t threads[6];
    for (size_t i = 0; i < CUBBY_COUNT(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, job, engine), 0);
    }
    for (size_t i = 0; i < CUBBY_COUNT(threads); i++) {
        void *failure;
        pthread_join(threads[i], &failure);
        assert_string_equal(failure ? failure : "", "");
    }
}

static void callers_at_once_share_one_start_that_outlives_them(void **state) {
    engine_fixture *fixture = *state;
    run_at_once(first_message, fixture->engine);
    AUTO_BOX box *box = find(fixture, "shared");
    fixture_expect(box, "echo hi", "hi\n");
    assert_int_equal(fixture_box_number(box, "starts"), 1);
}

static void starts_stops_and_deletions_can_cross(void **state) {
    engine_fixture *fixture = *state;
    fixture->settings.max_warm_boxes = 3;
    /* Counted with no engine, since its janitor opens folders when it likes. */
    engine_close(CUBBY_MOVE(fixture->engine));
    int open_before = entries_in(AT_FDCWD, "/proc/self/fd");
    engine_fixture_reopen(fixture);
    run_at_once(churn, fixture->engine);
    engine_close(CUBBY_MOVE(fixture->engine));
    assert_int_equal(entries_in(AT_FDCWD, "/proc/self/fd"), open_before);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

static void failed_starts_leave_nothing(void **state) {
    engine_fixture *fixture = *state;
    AUTO_BOX box *box = engine_fixture_box(fixture, NULL);
    assert_int_equal(engine_check(fixture->engine, WAIT, NULL), 0);
    box_mount impossible = {-1, "/usr/no/such/place"};
    assert_int_equal(box_set_mounts(box, &impossible, 1, NULL), 0);
    int open_before = entries_in(AT_FDCWD, "/proc/self/fd");
    for (int i = 0; i < 10; i++) {
        cubby_error error;
        assert_int_equal(box_start(box, WAIT, &error), CUBBY_UNAVAILABLE);
        expect_text_holds(error.message, "/usr/no");
    }
    EVENTUALLY(entries_in(AT_FDCWD, "/proc/self/fd") <= open_before);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    assert_int_equal(box_set_mounts(box, NULL, 0, NULL), 0);
    fixture_expect(box, "echo fine", "fine\n");
}

/* In a program of its own: three boxes whose commands hold our standard output open. */
static int doomed_engine_main(const char *state_dir) {
    engine_settings settings = engine_settings_default();
    settings.state_dir = state_dir;
    engine_fixture fixture = {0};
    if (engine_open(&settings, &fixture.engine, NULL) < 0) {
        return 1;
    }
    process_spec spec = {.script = cubby_text_of("touch kept; setsid sleep 600 & echo up; wait"),
                         .fds = (int[]){STDOUT_FILENO},
                         .fd_count = 1};
    for (int i = 0; i < 3; i++) {
        box *box = engine_fixture_box(&fixture, NULL);
        fixture_await_output(fixture_start(box, &spec), "up");
        EVENTUALLY(i > 0 || has_lost_its_monitor(box));
    }
    puts(fixture.engine->prerequisites.cgroups.name);
    fflush(stdout);
    return raise(SIGKILL);
}

static void a_killed_engine_leaves_no_process_and_loses_no_file(void **state) {
    engine_fixture *fixture = *state;
    AUTO_BOX box *bystander = engine_fixture_box(fixture, NULL);
    AUTO_PROCESS process *survivor = start(bystander, "sleep 600", false);
    char other_dir[96], command[256];
    snprintf(other_dir, sizeof other_dir, "%s/other", fixture->folder);
    snprintf(command, sizeof command, "exec /proc/%d/exe %s", getpid(), other_dir);
    FILE *doomed = popen(command, "re"); /* NOLINT(cert-env33-c) */
    fcntl(fileno(doomed), F_SETFL, O_NONBLOCK);
    CUBBY_AUTO_BUFFER cubby_buffer group = cubby_buffer_init(100);
    assert_int_equal(fd_read_all(fileno(doomed), &group, WAIT, "the boxes' ends", NULL), 0);
    assert_int_equal(WTERMSIG(pclose(doomed)), SIGKILL);
    cubby_buffer_truncate(&group, group.size - 1);

    engine_fixture next = {.settings = engine_settings_default()};
    next.settings.state_dir = other_dir;
    int home_fd = fixture->engine->prerequisites.cgroups.home.fds[CONTROLLER_PIDS];
    for (int64_t until_ms = cubby_now_ms() + 60000;
         !next.engine || faccessat(home_fd, group.data, F_OK, 0) == 0;) {
        assert_true(cubby_now_ms() < until_ms);
        engine_fixture_reopen(&next);
        cubby_value_free(engine_status(next.engine));
    }
    box *box = find(&next, "3");
    assert_true(fixture_box_number(box, "stopped_at_ms") > 0);
    fixture_expect(box, "ls", "kept\n");
    box_release(box);
    engine_close(next.engine);
    assert_int_equal(process_inspect(survivor).end, PROCESS_RUNNING);
}

static void expect_open_refused(const engine_settings *settings, int code, const char *part) {
    engine *engine = NULL;
    cubby_error error;
    assert_int_equal(engine_open(settings, &engine, &error), code);
    expect_text_holds(error.message, part);
}

static void the_state_folder_is_guarded(void **state) {
    engine_fixture *fixture = *state;
    expect_open_refused(&fixture->settings, CUBBY_BUSY, "another process owns");
    const char *const files[] = {"boxes.db", "boxes.db-wal"};
    for (size_t i = 0; i < CUBBY_COUNT(files); i++) {
        struct stat status;
        assert_int_equal(fstatat(engine_state_fd(fixture->engine), files[i], &status, 0), 0);
        assert_int_equal(status.st_mode & 0777, 0600);
    }
    engine_close(CUBBY_MOVE(fixture->engine));
    engine_settings bad = fixture->settings;
    bad.box_user = "nobody";
    expect_open_refused(&bad, CUBBY_INVALID, "not root or nobody");
    bad.max_processes = bad.cpu_percent = 0;
    expect_open_refused(&bad, CUBBY_INVALID, "--box-processes must be at least 16; --box-cpu");

    char path[128];
    snprintf(path, sizeof path, "%s/boxes.db", fixture->state_dir);
    sqlite3 *database;
    assert_int_equal(sqlite3_open(path, &database), SQLITE_OK);
    assert_int_equal(sqlite3_exec(database, "PRAGMA user_version = 99", NULL, NULL, NULL), 0);
    sqlite3_close(database);
    expect_open_refused(&fixture->settings, CUBBY_INVALID, "format 99");
}

static void event_note(void *events, const cubby_value *record) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    CUBBY_LOCK(&lock);
    cubby_buffer_printf(events, "%s %s %s;", cubby_get_text(record, "event").data,
                        cubby_as_text(cubby_get_path(record, "box.name")).data,
                        cubby_get_text(record, "command").data);
}

static void *part_make(box *box) {
    (void)box;
    return malloc(1);
}

static void the_audit_tells_what_ran_where(void **state) {
    engine_fixture *fixture = *state;
    CUBBY_AUTO_BUFFER cubby_buffer events = cubby_buffer_init(4096);
    fixture->settings.audit = event_note;
    fixture->settings.audit_user = &events;
    engine_fixture_reopen(fixture);
    AUTO_BOX box *box = engine_fixture_box(fixture, NULL);
    static const box_part_kind kind = {part_make, free};
    assert_ptr_equal(box_part(box, &kind), box_part(box, &kind));
    fixture_expect(box, "true", "");
    box_delete(box, WAIT, NULL);
    assert_string_equal(events.data, "box_created 1 ;process_started 1 true;process_ended 1 ;"
                                     "box_stopped 1 ;box_deleted 1 ;");
}

static int group(void) {
    const struct CMUnitTest tests[] = {
        WITH_ENGINE(a_box_is_known_by_door_tenant_and_name),
        WITH_ENGINE(a_spec_is_checked_and_capped),
        WITH_ENGINE(files_outlive_the_engine_but_tmp_does_not),
        WITH_ENGINE(deleting_ends_processes_and_removes_files),
        WITH_ENGINE(only_an_idle_box_stops),
        WITH_ENGINE(retention_counts_across_restarts),
        WITH_ENGINE(the_cap_stops_the_longest_idle_and_spares_the_busy),
        WITH_ENGINE(a_death_is_told_and_the_box_starts_again),
        WITH_ENGINE(a_command_whose_start_is_never_answered_is_lost),
        WITH_ENGINE(a_box_that_lasts_needs_no_process_outside_it),
        WITH_ENGINE(callers_at_once_share_one_start_that_outlives_them),
        WITH_ENGINE(starts_stops_and_deletions_can_cross),
        WITH_ENGINE(failed_starts_leave_nothing),
        WITH_ENGINE(a_killed_engine_leaves_no_process_and_loses_no_file),
        WITH_ENGINE(the_state_folder_is_guarded),
        WITH_ENGINE(the_audit_tells_what_ran_where),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(int argc, char **argv) {
    return argc == 2 ? doomed_engine_main(argv[1]) : fixture_as_each_user(group);
}
