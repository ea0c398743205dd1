/* The engine fixture. */
#include "tests/unit/support/engine_fixture.h"

#include "box/tree/tree.h"
#include "tests/unit/support/expect.h"

#include <fcntl.h>
#include <grp.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cmocka.h>

#define WAIT_MS 60000

static void fixture_open(engine_fixture *fixture) {
    cubby_error error;
    if (engine_open(&fixture->settings, &fixture->engine, &error) < 0) {
        fail_msg("%s", error.message);
    }
}

int engine_fixture_setup(void **state) {
    engine_fixture *fixture = calloc(1, sizeof *fixture);
    assert_non_null(fixture);
    snprintf(fixture->folder, sizeof fixture->folder, "/tmp/cubby-test-XXXXXX");
    assert_non_null(mkdtemp(fixture->folder));
    snprintf(fixture->state_dir, sizeof fixture->state_dir, "%s/state", fixture->folder);
    fixture->settings = engine_settings_default();
    fixture->settings.state_dir = fixture->state_dir;
    *state = fixture;
    fixture_open(fixture);
    return 0;
}

int engine_fixture_teardown(void **state) {
    CUBBY_AUTO_FREE engine_fixture *fixture = *state;
    engine_close(fixture->engine);
    CUBBY_AUTO_CLOSE int parent = open("/tmp", O_PATH | O_CLOEXEC);
    return tree_remove(parent, strrchr(fixture->folder, '/') + 1, cubby_wait_forever(), NULL);
}

void engine_fixture_reopen(engine_fixture *fixture) {
    engine_close(CUBBY_MOVE(fixture->engine));
    fixture_open(fixture);
}

void fixture_need_limit(engine_fixture *fixture, const char *limit) {
    CUBBY_AUTO_VALUE cubby_value *status = engine_status(fixture->engine);
    const char *kind = cubby_get_string(cubby_get(status, "limits"), limit, "");
    bool soft = fixture->settings.soft_limits;
    if (!soft && strcmp(kind, "hard") != 0) {
        print_message("no hard limit here: %s\n", cubby_get_string(status, "soft_because", ""));
        cubby_value_clear(&status);
        skip_for_lack_of("cgroups");
    }
    assert_string_equal(kind, soft ? "soft" : "hard");
}

int fixture_as_ordinary_user(void (*prepare)(void), int (*group)(void)) {
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        if (prepare) {
            prepare();
        }
        bool changed = setgroups(0, NULL) == 0 && setgid(ORDINARY_UID) == 0 &&
                       setuid(ORDINARY_UID) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0;
        printf("As an ordinary user:\n");
        exit(changed ? group() : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status != 0;
}

int fixture_as_each_user(int (*group)(void)) {
    int failed = geteuid() == 0 ? fixture_as_ordinary_user(NULL, group) : 0;
    return failed + group();
}

int64_t fixture_box_number(box *box, const char *key) {
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(box);
    return cubby_as_int(cubby_get_path(description, key), -1);
}

const char *fixture_box_text(box *box, const char *key) {
    static char text[1024];
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(box);
    snprintf(text, sizeof text, "%s", cubby_as_string(cubby_get_path(description, key), ""));
    return text;
}

box *engine_fixture_box(engine_fixture *fixture, const cubby_value *spec) {
    char name[16];
    snprintf(name, sizeof name, "%d", ++fixture->box_count);
    box *made = NULL;
    cubby_error error;
    if (box_open(fixture->engine, &(box_key){"test", "", name}, BOX_CREATE, spec, &made, &error)) {
        fail_msg("%s", error.message);
    }
    return made;
}

static void stream_copy(process *process, process_stream stream, char *text, size_t size) {
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(size);
    process_read(process, stream, &(uint64_t){0}, size - 1, &bytes);
    memcpy(text, cubby_buffer_text(&bytes).data, bytes.size + 1);
}

run_result fixture_finish(process *process) {
    cubby_error error;
    if (process_wait(process, cubby_wait_for(WAIT_MS), &error) < 0) {
        fail_msg("%s", error.message);
    }
    run_result result = {.status = process_inspect(process)};
    stream_copy(process, PROCESS_STDOUT, result.out, sizeof result.out);
    stream_copy(process, PROCESS_STDERR, result.err, sizeof result.err);
    return result;
}

process *fixture_start(box *box, const process_spec *spec) {
    process *started = NULL;
    cubby_error error;
    if (process_start(box, spec, cubby_wait_for(WAIT_MS), &started, &error) < 0) {
        fail_msg("%s", error.message);
    }
    return started;
}

void fixture_await_output(process *process, const char *text) {
    CUBBY_AUTO_BUFFER cubby_buffer seen = cubby_buffer_init(1 << 20);
    uint64_t offsets[2] = {0, UINT64_MAX};
    cubby_wait wait = cubby_wait_for(WAIT_MS);
    for (bool ended = false; !strstr(cubby_buffer_text(&seen).data, text);) {
        if (ended || process_poll(process, offsets, wait, NULL) < 0) {
            fail_msg("expected \"%s\" in \"%s\"", text, cubby_buffer_text(&seen).data);
        }
        ended = process_inspect(process).end != PROCESS_RUNNING;
        process_read(process, PROCESS_STDOUT, &offsets[0], SIZE_MAX, &seen);
    }
}

run_result fixture_run_spec(box *box, const process_spec *spec) {
    AUTO_PROCESS process *process = fixture_start(box, spec);
    return fixture_finish(process);
}

run_result fixture_run(box *box, const char *script) {
    return fixture_run_spec(box, &(process_spec){.script = cubby_text_of(script)});
}

void fixture_expect(box *box, const char *script, const char *expected) {
    run_result result = fixture_run(box, script);
    if (result.status.exit_code != 0 || strcmp(result.out, expected) != 0) {
        fail_msg("%s\nexit %d %s\nstdout: %s\nexpected: %s\nstderr: %s", script,
                 result.status.exit_code, result.status.notice, result.out, expected, result.err);
    }
}
