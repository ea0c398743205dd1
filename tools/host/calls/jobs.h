/* Calls of a box's tools that outlast the request that began them, and even its run. Each has a
 * thread. docs/hosts.md gives the members of a request's `job`. Any thread; calls block. */
#ifndef TOOLS_HOST_CALLS_JOBS_H
#define TOOLS_HOST_CALLS_JOBS_H

#include "box/api/client.h"

#include <sys/queue.h>

typedef struct jobs {
    pthread_mutex_t lock;
    LIST_HEAD(, job) list; /* The latest first. */
} jobs;

typedef struct job_order {
    client *boxes;
    const char *box_id, *run_id;
    const cubby_value *job;
    const cubby_value *action; /* What to start; NULL to follow a job that has been started. */
} job_order;

/* Gives the tool's result, or one whose `status` is "running", "stopped" or "lost". A job goes on
 * when `wait` ends. */
int jobs_serve(jobs *self, const job_order *order, cubby_wait wait, cubby_value **result,
               cubby_error *error);

/* Ends the jobs that a run began, and gives whether any was running. Does not block. */
bool jobs_cancel(jobs *self, const char *run_id);

/* Ends every job. No call may be under way. */
void jobs_clear(jobs *self);

#endif
