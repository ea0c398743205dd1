/* An episode: one task, laid out from a seed in a box of its own, and graded after each command
 * that changes its files. It knows no protocol. One thread at a time; calls block.
 *
 * Starting and stepping give an outcome, {observation, reward, done, metadata}:
 *   observation  {stdout, stderr, exit_code, current_dir, task_id, grader_score, grader_feedback,
 *                 grader_error, ending}
 *   reward       the signed change in score; null at the start
 *   metadata     {episode_id, task, seed, step, max_steps, commands_count, files_modified,
 *                files_modified_count}, and what the layout added
 * `grader_error` is null, or why the score could not be brought up to date. `ending` is null,
 * "solved" or "out_of_steps". */
#ifndef BOX_EPISODE_EPISODE_H
#define BOX_EPISODE_EPISODE_H

#include "box/episode/pool.h"

typedef struct episode episode;

typedef struct episode_request {
    const environment *environment;
    const char *task; /* NULL is the environment's default. */
    int64_t seed;     /* Below 0, one is drawn. */
    const char *id;   /* NULL makes one up. */
} episode_request;

/* CUBBY_INVALID for an unknown task; CUBBY_REMOTE if one of the environment's programs fails. */
int episode_start(episode_pool *pool, const episode_request *request, cubby_wait wait,
                  episode **started, cubby_value **outcome, cubby_error *error);

/* Deletes its boxes. */
#define AUTO_EPISODE CUBBY_CLEANUP(episode_clear)
void episode_clear(episode **slot);

/* A `timeout_ms` above 0 may shorten the environment's. A command that cannot be run at all is
 * CUBBY_INVALID, and one after the end CUBBY_DENIED; neither is counted. */
int episode_step(episode *self, cubby_text command, int64_t timeout_ms, cubby_wait wait,
                 cubby_value **outcome, cubby_error *error);

/* Grades the work again if the last step had a `grader_error`. Fails if the score is still that of
 * older files. */
int episode_settle(episode *self, cubby_wait wait, cubby_error *error);

/* {episode_id, step_count, task, seed, score, ending} */
cubby_value *episode_state(const episode *self);

/* The task's statement and the listing of its files, as at the start. */
const cubby_value *episode_statement(const episode *self);

/* The reference solution: an array of commands. For checking an environment, never for agents. */
int episode_solution(episode *self, cubby_wait wait, cubby_value **commands, cubby_error *error);

/* The files as they were laid out, as box/episode/survey.h describes. */
const cubby_value *episode_layout(const episode *self);

#endif
