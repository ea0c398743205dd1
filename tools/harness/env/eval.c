/* The agent runs on the local host with one tool, whose calls are taken here as steps. */
#include "tools/harness/env/eval.h"

#include "box/episode/tool.h"
#include "box/toolset/common/arguments.h"
#include "sdk/core/file.h"
#include "tools/harness/env/scores.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define RECORD_FORMAT 1
#define SPARE_TURNS 10 /* For calls that are refused, and so use up no step. */

static const char instructions[] =
    "You work alone on a task in a Linux box, through the tool run_command. Nobody will answer a "
    "question. Look before you change anything, and go on until the score is 1.";

typedef struct evaluation {
    trial_engine *boxes;
    const eval_plan *plan;
    host *host;
    score_row *rows;

    pthread_mutex_t record_lock;
    int record_fd;
    cubby_error record_failure;
} evaluation;

typedef struct attempt {
    evaluation *all;
    score_row *row;
    pthread_mutex_t stepping;
    episode *episode;
} attempt;

static void record_take(const attempt *self, const char *type, cubby_value *details) {
    CUBBY_AUTO_VALUE cubby_value *taken = details;
    CUBBY_AUTO_VALUE cubby_value *record = CUBBY_OBJECT_OF(
        {"format", cubby_int(RECORD_FORMAT)}, {"type", cubby_string(type)},
        {"environment", cubby_string(self->all->plan->first.environment->name)},
        {"model", cubby_string(self->row->model)}, {"task", cubby_string(self->row->task)},
        {"seed", cubby_int(self->row->seed)});
    cubby_object_merge(record, taken);
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    evaluation *all = self->all;
    CUBBY_LOCK(&all->record_lock);
    if (all->record_failure.code == 0 &&
        cubby_json_write(&line, record, &all->record_failure) == 0) {
        cubby_buffer_append_string(&line, "\n");
        fd_write_all(all->record_fd, cubby_buffer_text(&line), cubby_wait_forever(),
                     all->plan->record_path, &all->record_failure);
    }
}

static int step_serve(attempt *self, host_call *call, cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *arguments = NULL;
    CUBBY_AUTO_VALUE cubby_value *outcome = NULL;
    CUBBY_TRY(arguments_check(step_tool.parameters, cubby_get(host_call_data(call), "parameters"),
                              &arguments, error));
    CUBBY_LOCK(&self->stepping);
    CUBBY_TRY(episode_step(self->episode, cubby_get_text(arguments, "command"), 0,
                           host_call_wait(call), &outcome, error));
    cubby_object_merge(arguments, outcome);
    record_take(self, "step", CUBBY_MOVE(arguments));

    const cubby_value *metadata = cubby_get(outcome, "metadata");
    cubby_value *result = cubby_value_copy(cubby_get(outcome, "observation"));
    cubby_object_set_take(
        result, "steps_left",
        cubby_int(cubby_get_int(metadata, "max_steps", 0) - cubby_get_int(metadata, "step", 0)));
    if (cubby_get_bool(outcome, "done", false)) {
        cubby_object_set_take(result, "terminate", cubby_bool(true));
    }
    *reply = CUBBY_OBJECT_OF({"result", result});
    return 0;
}

static int intercept(void *user, host_call *call, cubby_value **reply, cubby_error *error) {
    (void)user;
    host_turn *turn = host_call_turn(call);
    bool is_step =
        turn && strcmp(host_call_action(call), "call_tool") == 0 &&
        cubby_text_equals(cubby_get_text(host_call_data(call), "tool_name"), step_tool.name);
    return is_step ? step_serve(host_turn_user(turn), call, reply, error)
                   : host_call_serve(call, reply, error);
}

static cubby_value *agent_settings(const eval_plan *plan, const char *model) {
    cubby_value *prompt = CUBBY_ARRAY_OF(
        CUBBY_OBJECT_OF({"role", cubby_string("system")}, {"content", cubby_string(instructions)}));
    return CUBBY_OBJECT_OF(
        {"model", CUBBY_OBJECT_OF({"primary", cubby_string(model)}, {"fallbacks", cubby_array()})},
        {"prompt", prompt}, {"box-enabled", cubby_bool(false)},
        {"date-grounding", cubby_bool(false)}, {"tool-execution-mode", cubby_string("serial")},
        {"timeout", cubby_int((plan->timeout_ms + 999) / 1000)},
        {"max-tool-iterations", cubby_int(plan->first.environment->max_steps + SPARE_TURNS)});
}

static cubby_value *only_the_step_tool(void) {
    cubby_value *granted = CUBBY_OBJECT_OF(
        {"tool_name", cubby_string(step_tool.name)}, {"tool_type", cubby_string("plugin")},
        {"description", cubby_string(step_tool.description)},
        {"operations", CUBBY_ARRAY_OF(cubby_string("detail"), cubby_string("call"))},
        {"parameters", arguments_schema(step_tool.parameters)});
    /* With state, the agent would offer its notes too. */
    cubby_value *apis = CUBBY_OBJECT_OF({"state", cubby_bool(false)});
    return CUBBY_OBJECT_OF({"resources", CUBBY_OBJECT_OF({"tools", CUBBY_ARRAY_OF(granted)})},
                           {"context", CUBBY_OBJECT_OF({"available_apis", apis})});
}

static int attempt_play(attempt *self, cubby_value **turn_outcome, cubby_error *error) {
    evaluation *all = self->all;
    episode_request request = {all->plan->first.environment, self->row->task, self->row->seed};
    cubby_value *outcome = NULL;
    CUBBY_TRY(episode_start(&all->boxes->pool, &request, all->boxes->wait, &self->episode, &outcome,
                            error));
    record_take(self, "reset", outcome);

    CUBBY_AUTO_VALUE cubby_value *state = episode_state(self->episode);
    CUBBY_AUTO_VALUE cubby_value *settings = agent_settings(all->plan, self->row->model);
    CUBBY_AUTO_VALUE cubby_value *overlay = only_the_step_tool();
    host_message message = {.chat.id = cubby_get_text(state, "episode_id").data,
                            .text = cubby_as_text(episode_statement(self->episode))};
    turn_settings wanted = {.config = settings, .overlay = overlay, .user = self};
    host_turn *turn = NULL;
    CUBBY_TRY(host_turn_start(all->host, &message, &wanted, &turn, error));
    int result = host_turn_wait(turn, all->boxes->wait, turn_outcome, error);
    host_turn_free(turn);
    CUBBY_TRY(result);
    const char *trouble = cubby_as_string(cubby_get_path(*turn_outcome, "error.message"), NULL);
    return trouble ? cubby_fail(error, CUBBY_REMOTE, "%s", trouble) : 0;
}

static void attempt_run(void *user, size_t index) {
    evaluation *all = user;
    score_row *row = &all->rows[index];
    attempt self = {all, row, PTHREAD_MUTEX_INITIALIZER, NULL};
    CUBBY_AUTO_VALUE cubby_value *turn_outcome = NULL;
    cubby_error error;
    bool failed = attempt_play(&self, &turn_outcome, &error) < 0;
    CUBBY_LOCK(&self.stepping);
    bool ungraded = self.episode && episode_settle(self.episode, all->boxes->wait,
                                                   failed ? &(cubby_error){0} : &error) < 0;
    failed |= ungraded;
    row->state = self.episode ? episode_state(self.episode) : cubby_object();
    episode_clear(&self.episode);
    if (ungraded || !cubby_get_string(row->state, "ending", NULL)) {
        cubby_object_set_take(row->state, "ending", cubby_string(failed ? "error" : "gave_up"));
        cubby_object_set_take(row->state, "error", cubby_string(failed ? error.message : NULL));
    }
    cubby_object_set_take(row->state, "answer", cubby_value_ref(cubby_get(turn_outcome, "text")));
    cubby_object_set_take(row->state, "usage", cubby_value_ref(cubby_get(turn_outcome, "usage")));
    record_take(&self, "end", cubby_value_ref(row->state));
}

static void rows_fill(const eval_plan *plan, score_row *rows) {
    const cubby_value *tasks = plan->first.environment->tasks;
    for (size_t i = 0; i < plan->episodes * plan->model_count; i++) {
        size_t number = i / plan->model_count;
        rows[i] =
            (score_row){plan->models[i % plan->model_count].id,
                        plan->first.task ? plan->first.task
                                         : cubby_key_at(tasks, number % cubby_count(tasks)).data,
                        plan->first.seed + (int64_t)number};
    }
}

static void host_clear(host **slot) {
    host_close(*slot);
}

int env_eval(trial_engine *boxes, const eval_plan *plan, cubby_error *error) {
    size_t count = plan->episodes * plan->model_count;
    CUBBY_AUTO_FREE score_row *rows = calloc(count, sizeof *rows);
    if (!rows) {
        return cubby_fail_memory(error);
    }
    rows_fill(plan, rows);
    CUBBY_AUTO_VALUE cubby_value *state_dir = cubby_string_printf("%s/host", boxes->folder);
    host_options options = {.state_dir = cubby_as_text(state_dir).data,
                            .out_dir = cubby_as_text(state_dir).data,
                            .models = plan->models,
                            .model_count = plan->model_count,
                            .intercept = intercept};
    CUBBY_CLEANUP(host_clear) host *host = NULL;
    CUBBY_TRY(host_open(&options, &host, error));
    CUBBY_AUTO_CLOSE int fd =
        open(plan->record_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0) {
        return cubby_fail_errno(error, "cannot make the record %s", plan->record_path);
    }
    evaluation all = {boxes, plan, host, rows, PTHREAD_MUTEX_INITIALIZER, fd};
    trial_engine_run(boxes, count, plan->jobs, attempt_run, &all);
    size_t failed = scores_print(rows, count, plan->model_count);
    for (size_t i = 0; i < count; i++) {
        cubby_value_free(rows[i].state);
    }
    if (all.record_failure.code != 0) {
        return cubby_fail(error, all.record_failure.code, "%s", all.record_failure.message);
    }
    fprintf(stderr, "Every step is recorded in %s\n", plan->record_path);
    CUBBY_TRY(cubby_wait_check(boxes->wait, "the evaluation", error));
    return failed == 0 ? 0
                       : cubby_fail(error, CUBBY_REMOTE, "%zu of %zu episodes ended in an error",
                                    failed, count);
}
