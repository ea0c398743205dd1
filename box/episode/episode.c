/* An episode's course: layout, steps, score and ending. */
#include "box/episode/episode.h"

#include "box/episode/command.h"
#include "box/episode/grading.h"
#include "box/episode/survey.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_LISTED_FILES 200
#define MAX_MODIFIED_BYTES ((size_t)32 << 10) /* OpenEnv's validator takes 1 MiB a message. */

struct episode {
    const environment *environment;
    cubby_value *facts; /* {episode_id, task, seed} */
    cubby_value *statement, *layout_metadata;
    episode_pool_box agent;
    agent_shell shell;
    referee referee;

    cubby_value *laid_out, *latest; /* Surveys of the work. */
    verdict standing;
    bool stale; /* The last step could not be graded. */
    int64_t steps;
};

void episode_clear(episode **slot) {
    CUBBY_AUTO_FREE episode *self = CUBBY_MOVE(*slot);
    if (self) {
        episode_pool_box_clear(&self->agent);
        referee_clear(&self->referee);
        verdict_clear(&self->standing);
        cubby_value_free(self->facts);
        cubby_value_free(self->statement);
        cubby_value_free(self->layout_metadata);
        cubby_value_free(self->laid_out);
        cubby_value_free(self->latest);
    }
}

static const char *ending_of(const episode *self) {
    return self->standing.score >= 1                     ? "solved"
           : self->steps >= self->environment->max_steps ? "out_of_steps"
                                                         : NULL;
}

/* The paths that differ, without folders. */
static cubby_value *files_changed(const cubby_value *before, const cubby_value *after) {
    CUBBY_AUTO_VALUE cubby_value *changes = survey_changes(before, after);
    cubby_value *files = cubby_array();
    for (size_t i = 0; i < cubby_count(changes); i++) {
        if (!cubby_text_ends_with(cubby_as_text(cubby_at(changes, i)), "/")) {
            cubby_array_push_take(files, cubby_value_ref(cubby_at(changes, i)));
        }
    }
    return files;
}

/* As many of the first paths as fit. */
static cubby_value *paths_clipped(const cubby_value *paths) {
    cubby_value *kept = cubby_array();
    for (size_t i = 0, bytes = 0; i < cubby_count(paths); i++) {
        bytes += cubby_as_text(cubby_at(paths, i)).size;
        if (bytes > MAX_MODIFIED_BYTES) {
            break;
        }
        cubby_array_push_take(kept, cubby_value_ref(cubby_at(paths, i)));
    }
    return kept;
}

static cubby_value *outcome_take(const episode *self, cubby_value *observation, cubby_value *reward,
                                 const char *grader_error) {
    CUBBY_AUTO_VALUE cubby_value *graded = CUBBY_OBJECT_OF(
        {"task_id", cubby_value_ref(cubby_get(self->facts, "task"))},
        {"grader_score", cubby_float(self->standing.score)},
        {"grader_feedback", cubby_value_ref(self->standing.feedback)},
        {"grader_error", cubby_string(grader_error)}, {"ending", cubby_string(ending_of(self))});
    cubby_object_merge(observation, graded);
    CUBBY_AUTO_VALUE cubby_value *modified = files_changed(self->laid_out, self->latest);
    CUBBY_AUTO_VALUE cubby_value *progress = CUBBY_OBJECT_OF(
        {"step", cubby_int(self->steps)}, {"max_steps", cubby_int(self->environment->max_steps)},
        {"commands_count", cubby_int(self->steps)}, {"files_modified", paths_clipped(modified)},
        {"files_modified_count", cubby_int((int64_t)cubby_count(modified))});
    cubby_value *metadata = cubby_object();
    cubby_object_merge(metadata, self->layout_metadata);
    cubby_object_merge(metadata, self->facts);
    cubby_object_merge(metadata, progress);
    return CUBBY_OBJECT_OF({"observation", observation}, {"reward", reward},
                           {"done", cubby_bool(ending_of(self) != NULL)}, {"metadata", metadata});
}

static cubby_value *statement_with_listing(const episode *self, cubby_text statement) {
    CUBBY_AUTO_VALUE cubby_value *files = files_changed(NULL, self->laid_out);
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(&text, cubby_text_trim(statement));
    cubby_buffer_printf(&text, "\n\nFiles in %s:\n", self->environment->folder);
    for (size_t i = 0; i < cubby_count(files) && i < MAX_LISTED_FILES; i++) {
        cubby_buffer_printf(&text, "  %s\n", cubby_as_text(cubby_at(files, i)).data);
    }
    if (cubby_count(files) > MAX_LISTED_FILES) {
        cubby_buffer_printf(&text, "  and %zu more\n", cubby_count(files) - MAX_LISTED_FILES);
    }
    return cubby_string_take(&text);
}

static int layout_collect(episode *self, program_run *layout, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *output = NULL;
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    CUBBY_TRY(program_finish(layout, wait, &output, error));
    cubby_json_parse(cubby_as_text(output), &parsed, NULL);
    const cubby_value *metadata = cubby_get(parsed, "metadata");
    if (!cubby_get_string(parsed, "statement", NULL) ||
        (metadata && !cubby_value_is(metadata, CUBBY_OBJECT))) {
        return program_fail(layout, error, "printed no JSON object {statement, metadata?}");
    }
    CUBBY_TRY(episode_pool_clone(self->referee.pool, layout->folder_fd, self->agent.files_fd, wait,
                                 error));
    CUBBY_TRY(survey_take(self->agent.files_fd, NULL, wait, &self->laid_out, error));
    self->latest = cubby_value_ref(self->laid_out);
    self->layout_metadata = cubby_value_ref(metadata);
    self->statement = statement_with_listing(self, cubby_get_text(parsed, "statement"));
    return 0;
}

static int episode_prepare(episode *self, episode_pool *pool, cubby_wait wait, cubby_error *error) {
    AUTO_EPISODE_POOL_TURN struct episode_pool *turn = NULL;
    CUBBY_TRY(episode_pool_enter(pool, wait, &turn, error));
    CUBBY_TRY(referee_open(&self->referee, pool, self->environment,
                           cubby_get_text(self->facts, "task").data,
                           cubby_get_int(self->facts, "seed", 0), wait, error));
    AUTO_PROGRAM_RUN program_run layout = PROGRAM_RUN_INIT;
    AUTO_PROGRAM_RUN program_run grader = PROGRAM_RUN_INIT;
    CUBBY_TRY(program_start(&layout, &self->referee, "layout", wait, error));
    CUBBY_TRY(program_start(&grader, &self->referee, "grader", wait, error));
    CUBBY_TRY(episode_pool_box_open(pool, self->environment, "agent", &self->agent, error));
    self->shell = (agent_shell){self->agent.box, self->environment->folder};
    CUBBY_TRY(layout_collect(self, &layout, wait, error));
    return grading_run(&grader, self->agent.files_fd, wait, &self->standing, error);
}

static int64_t seed_draw(void) {
    char digits[9];
    cubby_random_hex(digits, sizeof digits);
    return strtoll(digits, NULL, 16);
}

int episode_start(episode_pool *pool, const episode_request *request, cubby_wait wait,
                  episode **started, cubby_value **outcome, cubby_error *error) {
    const environment *environment = request->environment;
    const char *task = request->task ? request->task : environment->default_task;
    CUBBY_TRY(environment_check_task(environment, task, error));
    CUBBY_TRY(environment_check_needs(environment, error));
    AUTO_EPISODE episode *self = malloc(sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    char id[CUBBY_UUID_SIZE];
    cubby_random_uuid(id);
    cubby_value *facts = CUBBY_OBJECT_OF(
        {"episode_id", cubby_string(request->id ? request->id : id)}, {"task", cubby_string(task)},
        {"seed", cubby_int(request->seed < 0 ? seed_draw() : request->seed)});
    *self = (episode){environment, facts, .agent = EPISODE_POOL_BOX_INIT,
                      .referee.own = EPISODE_POOL_BOX_INIT};
    CUBBY_TRY(episode_prepare(self, pool, wait, error));
    *outcome =
        outcome_take(self,
                     CUBBY_OBJECT_OF({"stdout", cubby_value_ref(self->statement)},
                                     {"stderr", cubby_string("")}, {"exit_code", cubby_int(0)},
                                     {"current_dir", cubby_string(environment->folder)}),
                     cubby_null(), NULL);
    *started = CUBBY_MOVE(self);
    return 0;
}

/* After a failure the standing verdict is still of older files, so the next step tries again. */
static int score_update(episode *self, cubby_wait wait, cubby_error *error) {
    cubby_value *survey = NULL;
    CUBBY_TRY(survey_take(self->agent.files_fd, self->latest, wait, &survey, error));
    cubby_value_free(self->latest);
    self->latest = survey;
    CUBBY_AUTO_VALUE cubby_value *changes = survey_changes(self->standing.survey, survey);
    if (cubby_count(changes) == 0) {
        return 0;
    }
    AUTO_EPISODE_POOL_TURN episode_pool *turn = NULL;
    CUBBY_TRY(episode_pool_enter(self->referee.pool, wait, &turn, error));
    AUTO_PROGRAM_RUN program_run grader = PROGRAM_RUN_INIT;
    CUBBY_TRY(program_start(&grader, &self->referee, "grader", wait, error));
    AUTO_VERDICT verdict given = {0};
    CUBBY_TRY(grading_run(&grader, self->agent.files_fd, wait, &given, error));
    verdict_clear(&self->standing);
    self->standing = given;
    given = (verdict){0};
    return 0;
}

int episode_step(episode *self, cubby_text command, int64_t timeout_ms, cubby_wait wait,
                 cubby_value **outcome, cubby_error *error) {
    if (ending_of(self)) {
        return cubby_fail(error, CUBBY_DENIED, "the episode is over (%s); start another",
                          ending_of(self));
    }
    if (cubby_text_has_nul(command) || command.size > MAX_COMMAND_BYTES) {
        return cubby_fail(error, CUBBY_INVALID, "a command holds no NUL, and %zu KiB at most",
                          MAX_COMMAND_BYTES >> 10);
    }
    if (timeout_ms <= 0 || timeout_ms > self->environment->command_ms) {
        timeout_ms = self->environment->command_ms;
    }
    cubby_value *observation = NULL;
    CUBBY_TRY(agent_shell_run(&self->shell, command, timeout_ms, wait, &observation, error));
    self->steps++;
    double before = self->standing.score;
    cubby_error failure;
    self->stale = score_update(self, wait, &failure) < 0;
    *outcome = outcome_take(self, observation, cubby_float(self->standing.score - before),
                            self->stale ? failure.message : NULL);
    return 0;
}

int episode_settle(episode *self, cubby_wait wait, cubby_error *error) {
    if (self->stale && score_update(self, wait, error) < 0) {
        return cubby_error_prefix(error, "the last work could not be graded");
    }
    self->stale = false;
    return 0;
}

cubby_value *episode_state(const episode *self) {
    cubby_value *state = cubby_value_copy(self->facts);
    cubby_object_set_take(state, "step_count", cubby_int(self->steps));
    cubby_object_set_take(state, "score", cubby_float(self->standing.score));
    cubby_object_set_take(state, "ending", cubby_string(ending_of(self)));
    return state;
}

const cubby_value *episode_statement(const episode *self) {
    return self->statement;
}

const cubby_value *episode_layout(const episode *self) {
    return self->laid_out;
}

int episode_solution(episode *self, cubby_wait wait, cubby_value **commands, cubby_error *error) {
    AUTO_PROGRAM_RUN program_run run = PROGRAM_RUN_INIT;
    CUBBY_AUTO_VALUE cubby_value *output = NULL;
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    CUBBY_TRY(program_start(&run, &self->referee, "solution", wait, error));
    CUBBY_TRY(program_finish(&run, wait, &output, error));
    cubby_json_parse(cubby_as_text(output), &parsed, NULL);
    bool good = cubby_value_is(parsed, CUBBY_ARRAY);
    for (size_t i = 0; good && i < cubby_count(parsed); i++) {
        good = cubby_as_string(cubby_at(parsed, i), NULL) != NULL;
    }
    if (!good) {
        return program_fail(&run, error, "printed no JSON array of commands");
    }
    *commands = CUBBY_MOVE(parsed);
    return 0;
}
