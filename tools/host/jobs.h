/* Commands that outlive their turn. A host that has this extension keeps them running, and gives
 * their chat a turn when they end. Any thread; calls block briefly. */
#ifndef TOOLS_HOST_JOBS_H
#define TOOLS_HOST_JOBS_H

#include "tools/host/extension.h"

#define JOBS_MAX_TIME_MS ((int64_t)86400 * 1000)

typedef struct job_limits {
    int64_t time_ms;
    int64_t per_chat, per_person; /* At once. A chat's threads count together. */
    int64_t total;                /* The same. Below 0, it is half of the warm boxes. */
    int64_t in_a_row;             /* Turns that jobs may start, each from the last one's job. */
} job_limits;

#define JOB_LIMITS_DEFAULT ((job_limits){(int64_t)6 * 3600 * 1000, 4, 4, -1, 5})

/* Copies the limits. False without memory. */
bool host_jobs_add(host_extensions *extensions, job_limits limits);
bool host_has_jobs(const host *host);

/* Some of an account's jobs. What is NULL or 0 does not narrow the choice. */
typedef struct job_choice {
    const char *account; /* But here NULL is the local one. */
    const char *chat;    /* With all its threads. */
    const char *launcher, *sender, *run_id;
    int64_t number;
} job_choice;

/* Those that still run, oldest first: [{number, label, began_at_ms, sender, sender_name}]. */
cubby_value *host_jobs_list(host *host, const job_choice *choice);

/* Kills them, and gives how many were running. No chat is told of these. */
size_t host_jobs_stop(host *host, const job_choice *choice);

/* Whether one may still lead to a turn. An observer gets "idle" when that may have changed. */
bool host_jobs_are_owed(host *host, const job_choice *choice);

#endif
