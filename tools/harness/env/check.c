/* Each trial plays one episode idly and then by the reference, and lays it out a second time. */
#include "tools/harness/env/check.h"

#include "box/episode/survey.h"
#include "system/terminal_text.h"

#include <stdio.h>

typedef struct trial {
    episode_request request;
    cubby_error failure;
} trial;

typedef struct trials {
    trial_engine *boxes;
    trial *each;
} trials;

static double score_of(const cubby_value *outcome) {
    return cubby_as_float(cubby_get_path(outcome, "observation.grader_score"), 0);
}

static int step(episode *episode, cubby_text command, cubby_wait wait, cubby_value **outcome,
                cubby_error *error) {
    cubby_value_clear(outcome);
    CUBBY_TRY(episode_step(episode, command, 0, wait, outcome, error));
    const char *trouble =
        cubby_as_string(cubby_get_path(*outcome, "observation.grader_error"), NULL);
    return trouble ? cubby_fail(error, CUBBY_REMOTE, "%s", trouble) : 0;
}

/* The stray file forces a second grading of the same faults. */
static int idling_check(episode *episode, cubby_wait wait, cubby_error *error) {
    static const char *const commands[] = {":", ": > .cubby-check"};
    for (size_t i = 0; i < CUBBY_COUNT(commands); i++) {
        CUBBY_AUTO_VALUE cubby_value *outcome = NULL;
        CUBBY_TRY(step(episode, cubby_text_of(commands[i]), wait, &outcome, error));
        double reward = cubby_as_float(cubby_get(outcome, "reward"), 0);
        if (reward != 0) {
            return cubby_fail(error, CUBBY_INVALID, "doing nothing earns %g", reward);
        }
        if (cubby_get_bool(outcome, "done", false)) {
            break;
        }
    }
    return 0;
}

static int solution_check(episode *episode, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *commands = NULL;
    CUBBY_AUTO_VALUE cubby_value *outcome = NULL;
    CUBBY_TRY(episode_solution(episode, wait, &commands, error));
    for (size_t i = 0; i < cubby_count(commands) && !cubby_get_bool(outcome, "done", false); i++) {
        CUBBY_TRY(step(episode, cubby_as_text(cubby_at(commands, i)), wait, &outcome, error));
    }
    return score_of(outcome) >= 1
               ? 0
               : cubby_fail(
                     error, CUBBY_INVALID, "the reference solution scores %g: %s",
                     score_of(outcome),
                     cubby_as_text(cubby_get_path(outcome, "observation.grader_feedback")).data);
}

static int trial_play(trial_engine *boxes, const episode_request *request, cubby_error *error) {
    AUTO_EPISODE episode *idle = NULL;
    AUTO_EPISODE episode *solved = NULL;
    CUBBY_AUTO_VALUE cubby_value *first = NULL;
    CUBBY_AUTO_VALUE cubby_value *second = NULL;
    CUBBY_TRY(episode_start(&boxes->pool, request, boxes->wait, &idle, &first, error));
    if (score_of(first) >= 1) {
        return cubby_fail(error, CUBBY_INVALID, "it is solved from the start");
    }
    CUBBY_TRY(idling_check(idle, boxes->wait, error));
    CUBBY_TRY(episode_start(&boxes->pool, request, boxes->wait, &solved, &second, error));
    CUBBY_AUTO_VALUE cubby_value *changes =
        survey_changes(episode_layout(idle), episode_layout(solved));
    if (cubby_count(changes) > 0 ||
        !cubby_value_equals(cubby_get(first, "observation"), cubby_get(second, "observation"))) {
        return cubby_fail(error, CUBBY_INVALID, "the same seed gives two versions of %s",
                          cubby_as_string(cubby_at(changes, 0), "the statement or the verdict"));
    }
    return solution_check(solved, boxes->wait, error);
}

static void trial_run(void *user, size_t index) {
    const trials *all = user;
    trial *one = &all->each[index];
    one->failure.code = trial_play(all->boxes, &one->request, &one->failure);
}

int env_check(trial_engine *boxes, const episode_request *first, size_t seeds, size_t jobs,
              cubby_error *error) {
    const environment *environment = first->environment;
    size_t count = seeds * (first->task ? 1 : cubby_count(environment->tasks)), failed = 0;
    CUBBY_AUTO_FREE trial *each = calloc(count, sizeof *each);
    if (!each) {
        return cubby_fail_memory(error);
    }
    for (size_t i = 0; i < count; i++) {
        const char *task =
            first->task ? first->task : cubby_key_at(environment->tasks, i / seeds).data;
        each[i].request = (episode_request){environment, task, first->seed + (int64_t)(i % seeds)};
    }
    trial_engine_run(boxes, count, jobs, trial_run, &(trials){boxes, each});
    CUBBY_TRY(cubby_wait_check(boxes->wait, "the check", error));
    for (size_t i = 0; i < count; i++) {
        bool sound = each[i].failure.code == 0;
        CUBBY_AUTO_BUFFER cubby_buffer cause = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        terminal_text_append(&cause, cubby_text_of(sound ? "" : each[i].failure.message), false);
        printf("%-4s  %s, seed %lld%s%s\n", sound ? "ok" : "FAIL", each[i].request.task,
               (long long)each[i].request.seed, sound ? "" : ": ", cubby_buffer_text(&cause).data);
        failed += !sound;
    }
    if (failed > 0) {
        return cubby_fail(error, CUBBY_INVALID, "%s failed %zu of %zu trials", environment->name,
                          failed, count);
    }
    printf(
        "%s is sound: in %zu trials the reference solution scored 1, and doing nothing earned 0\n",
        environment->name, count);
    return 0;
}
