/* The box where an environment's own programs run, for one episode. Nothing that the agent wrote
 * ever gets into it. One thread at a time; calls block. */
#ifndef BOX_EPISODE_REFEREE_H
#define BOX_EPISODE_REFEREE_H

#include "box/engine/process.h"
#include "box/episode/pool.h"

typedef struct referee {
    episode_pool *pool;
    const environment *environment;
    episode_pool_box own;
    cubby_value *variables; /* The task and the seed. */
} referee;

int referee_open(referee *self, episode_pool *pool, const environment *environment,
                 const char *task, int64_t seed, cubby_wait wait, cubby_error *error);
void referee_clear(referee *self);

/* One run of one of the programs, in an empty folder. What it prints to stderr goes to the log
 * if it fails, and never into an error, which the agent may get to read. */
typedef struct program_run {
    const referee *referee;
    const char *role; /* The manifest's key. */
    process *process;
    int folder_fd;
    uint64_t offset;
} program_run;
#define PROGRAM_RUN_INIT \
    { .folder_fd = -1 }

int program_start(program_run *run, const referee *referee, const char *role, cubby_wait wait,
                  cubby_error *error);

/* Each of these two allows the program the environment's `program_ms`. */
int program_await_line(program_run *run, cubby_wait wait, cubby_error *error);

/* Waits for its success, and gives what it printed after the line that was awaited. */
int program_finish(program_run *run, cubby_wait wait, cubby_value **output, cubby_error *error);

/* Fails, naming the program's file and saying what it did, as in "printed nothing". */
int program_fail(const program_run *run, cubby_error *error, const char *format, ...)
    CUBBY_PRINTF(3, 4);

/* Kills it if it still runs. */
#define AUTO_PROGRAM_RUN CUBBY_CLEANUP(program_run_clear)
void program_run_clear(program_run *run);

#endif
