/* The grader makes fresh inputs and prints a line; they go over the copy, which then starts; the
 * grader is told how the start went, probes the port and prints its verdict. */
#include "box/episode/grading.h"

#include "box/engine/process.h"
#include "box/episode/bridge.h"
#include "box/episode/survey.h"
#include "box/tree/tree.h"

#include <cubby/encoding.h>
#include <string.h>

/* The kernel has no event for a port that opens, so the wait for the service's end is cut up. */
#define LOOK_MS 3
#define SLOW_LOOK_MS 50
#define QUICK_LOOKS_MS 2000

/* A service that listens on other ports, and sleeps this long with no timer due soon, has finished
 * starting. Later timers are housekeeping: Node always has one. */
#define ASLEEP_MS 20
#define SOON_MS 5000

/* An overloaded machine must not lower a score. Time without a core does not count against a
 * start, up to this many times its limit; and answers that were held up this long prove nothing. */
#define START_PATIENCE 3
#define MAX_STARVED_MS 2000

/* Then the work is graded again, as long as OpenEnv's client, which waits 60 s, gets its answer. */
#define MAX_TRIES 4
#define LAST_TRY_MS 20000

#define MAX_FEEDBACK_BYTES 16384

void verdict_clear(verdict *self) {
    cubby_value_clear(&self->feedback);
    cubby_value_clear(&self->survey);
}

/* Each of the grader's top-level entries takes the place of the work's, whatever that is. */
static int inputs_place(const program_run *grader, int copy_fd, cubby_wait wait,
                        cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *inputs = NULL;
    CUBBY_TRY(survey_take(grader->folder_fd, NULL, wait, &inputs, error));
    for (size_t i = 0; i < cubby_count(inputs); i++) {
        const char *path = cubby_key_at(inputs, i).data;
        CUBBY_AUTO_VALUE cubby_value *top =
            cubby_string_text((cubby_text){path, strcspn(path, "/")});
        CUBBY_TRY(tree_remove(copy_fd, cubby_as_text(top).data, wait, error));
    }
    return episode_pool_clone(grader->referee->pool, grader->folder_fd, copy_fd, wait, error);
}

static bool has_port(const cubby_value *ports, uint16_t port) {
    for (size_t i = 0; i < cubby_count(ports); i++) {
        if (cubby_as_int(cubby_at(ports, i), 0) == port) {
            return true;
        }
    }
    return false;
}

static int overloaded(cubby_error *error) {
    return cubby_fail(error, CUBBY_BUSY, "the machine was too busy to grade fairly");
}

/* Gives {listening, ports, exit_code}, from the kernel and never from what the service prints. */
static int service_await(const environment *environment, box *box, process *service,
                         cubby_wait wait, cubby_value **report, cubby_error *error) {
    int64_t began_at_ms = cubby_now_ms(), asleep_since_ms = INT64_MAX;
    for (;;) {
        CUBBY_TRY(cubby_wait_check(wait, "the service's start", error));
        process_status status = process_inspect(service);
        CUBBY_AUTO_VALUE cubby_value *ports = box_ports_listening(box);
        int64_t now_ms = cubby_now_ms();
        bool listening = has_port(ports, environment->port), ended = status.end != PROCESS_RUNNING;
        if (listening || cubby_count(ports) == 0 || !box_is_asleep(box, SOON_MS)) {
            asleep_since_ms = INT64_MAX;
        } else if (asleep_since_ms > now_ms) {
            asleep_since_ms = now_ms;
        }
        int64_t overdue_ms = now_ms - began_at_ms - environment->start_ms;
        if (listening || ended || now_ms - ASLEEP_MS >= asleep_since_ms ||
            (overdue_ms >= 0 && overdue_ms >= box_starved_ms(box))) {
            *report =
                CUBBY_OBJECT_OF({"listening", cubby_bool(listening)}, {"ports", CUBBY_MOVE(ports)},
                                {"exit_code", ended ? cubby_int(status.exit_code) : cubby_null()});
            return 0;
        }
        if (now_ms - began_at_ms >= environment->start_ms * START_PATIENCE) {
            return overloaded(error);
        }
        int64_t pause_ms = now_ms - began_at_ms < QUICK_LOOKS_MS ? LOOK_MS : SLOW_LOOK_MS;
        process_wait(service, cubby_wait_within(wait, pause_ms), NULL);
    }
}

static int verdict_read(program_run *grader, const cubby_value *report, cubby_wait wait,
                        verdict *given, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(4096);
    CUBBY_TRY(cubby_json_write(&line, report, error));
    cubby_buffer_append_string(&line, "\n");
    process_write(grader->process, cubby_buffer_text(&line), wait, NULL); /* It need not read. */
    process_close_stdin(grader->process);

    CUBBY_AUTO_VALUE cubby_value *output = NULL;
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    CUBBY_TRY(program_finish(grader, wait, &output, error));
    cubby_json_parse(cubby_as_text(output), &parsed, NULL);
    given->score = cubby_as_float(cubby_get(parsed, "score"), -1);
    if (given->score < 0 || given->score > 1) {
        return program_fail(grader, error, "printed no JSON object with a score from 0 to 1");
    }
    given->feedback = cubby_string_text(
        cubby_text_head_bytes(cubby_get_text(parsed, "feedback"), MAX_FEEDBACK_BYTES));
    return 0;
}

static int copy_grade(program_run *grader, int work_fd, cubby_wait wait, verdict *given,
                      bool *held_up, cubby_error *error) {
    const referee *referee = grader->referee;
    const environment *environment = referee->environment;
    AUTO_EPISODE_POOL_BOX episode_pool_box copy = EPISODE_POOL_BOX_INIT;
    CUBBY_TRY(episode_pool_box_open(referee->pool, environment, "copy", &copy, error));
    CUBBY_TRY(episode_pool_clone(referee->pool, work_fd, copy.files_fd, wait, error));
    CUBBY_TRY(survey_take(copy.files_fd, NULL, wait, &given->survey, error));
    CUBBY_TRY(box_start(copy.box, wait, error));
    CUBBY_TRY(program_await_line(grader, wait, error));
    CUBBY_TRY(inputs_place(grader, copy.files_fd, wait, error));

    process_spec spec = {.script = cubby_text_of(environment->start),
                         .workdir = environment->folder,
                         .tail_bytes = 1024};
    AUTO_PROCESS process *service = NULL;
    CUBBY_TRY(process_start(copy.box, &spec, wait, &service, error));
    CUBBY_AUTO_VALUE cubby_value *report = NULL;
    CUBBY_TRY(service_await(environment, copy.box, service, wait, &report, error));
    AUTO_BRIDGE bridge *bridge = NULL;
    if (cubby_get_bool(report, "listening", false)) {
        CUBBY_TRY(bridge_open(referee->own.box, copy.box, environment->port, wait, &bridge, error));
    }
    int64_t starved_ms = box_starved_ms(copy.box);
    CUBBY_TRY(verdict_read(grader, report, wait, given, error));
    *held_up = bridge && given->score < 1 && box_starved_ms(copy.box) - starved_ms > MAX_STARVED_MS;
    return 0;
}

static int fair_grade(program_run *grader, int work_fd, cubby_wait wait, verdict *given,
                      cubby_error *error) {
    const referee *referee = grader->referee;
    int64_t began_at_ms = cubby_now_ms();
    for (int tries = 1;; tries++) {
        bool held_up = false;
        CUBBY_TRY(copy_grade(grader, work_fd, wait, given, &held_up, error));
        if (!held_up) {
            return 0;
        }
        if (tries == MAX_TRIES || cubby_now_ms() - began_at_ms > LAST_TRY_MS) {
            return overloaded(error);
        }
        verdict_clear(given);
        program_run_clear(grader);
        CUBBY_TRY(program_start(grader, referee, "grader", wait, error));
    }
}

int grading_run(program_run *grader, int work_fd, cubby_wait wait, verdict *given,
                cubby_error *error) {
    episode_pool *pool = grader->referee->pool;
    int result = fair_grade(grader, work_fd, wait, given, error);
    pool->gradings++;
    pool->failed_gradings += result < 0;
    return result;
}
