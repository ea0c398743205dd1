/* Calls of a box's tools that outlast the request that began them, and even its run. Each has a
 * thread. docs/hosts.md gives the members of a request's `job`. Any thread; calls block. */
#ifndef TOOLS_HOST_CALLS_JOBS_H
#define TOOLS_HOST_CALLS_JOBS_H

#include "box/api/client.h"
#include "tools/host/jobs.h"

#include <sys/queue.h>

typedef struct jobs {
    pthread_mutex_t lock;  /* Never taken with the chats' lock, or in a transaction. */
    LIST_HEAD(, job) list; /* The latest first. */

    /* Set where the host reports jobs, before any turn. */
    host *host;
    const job_limits *limits;

    pthread_cond_t changed;
    bool has_watcher, closing;
} jobs;

typedef struct job_order {
    host_turn *turn;
    client *boxes;
    const char *box_id;
    const cubby_value *job;
    const cubby_value *action; /* What to start; NULL to follow a job that has been started. */
} job_order;

/* Gives the tool's result, or one whose `status` is "running", "stopped" or "lost". A job goes on
 * when `wait` ends. */
int jobs_serve(jobs *self, const job_order *order, cubby_wait wait, cubby_value **result,
               cubby_error *error);

/* Ends the jobs that a run began, but for those that its chat expects to hear of. */
void jobs_cancel(jobs *self, const char *run_id);

/* Kills jobs, waits for their end, and keeps nothing of them. */
int jobs_forget(jobs *self, const job_choice *choice, cubby_wait wait, cubby_error *error);

/* Ends every job. No call may be under way. */
void jobs_clear(jobs *self);

/* job_reports.c */

/* `runtime.metadata.jobs` of a turn's context, or NULL. The turn may collect the jobs that this
 * names, so their reports wait for jobs_end_turn(). */
cubby_value *jobs_describe(const host_turn *turn);
void jobs_end_turn(host_turn *turn, bool was_stopped);

/* job_rows.c: tells a local chat of the jobs that dead processes left. */
int jobs_resume_local(host *host, const char *launcher, cubby_error *error);

#endif
