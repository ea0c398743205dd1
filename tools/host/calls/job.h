/* One job, as the files that run, store and report it see it. */
#ifndef TOOLS_HOST_CALLS_JOB_H
#define TOOLS_HOST_CALLS_JOB_H

#include "tools/host/internal.h"

#define EACH_JOB(each, jobs) \
    for (__auto_type(each) = LIST_FIRST(&(jobs)->list); (each); (each) = LIST_NEXT(each, link))

typedef struct job {
    LIST_ENTRY(job) link;
    jobs *owner;

    /* NULL in a job that an earlier process left, which has no thread either. */
    client *boxes;
    cubby_value *action, *box_id;
    cubby_value *secrets; /* Its scope's variables, whose values are kept out of `facts`. */
    cubby_cancel *cancel;
    pthread_t thread;

    /* The rest is under the owner's lock. This is replaced, and never changed. It has an address,
     * and {id, run_id, sender, sender_name, reply_to, message_seq, depth, number, label, command,
     * began_at_ms}. Later it may have an `ending` from job_ending(), `is_collected` and
     * `is_unstored`. */
    cubby_value *facts;
    pthread_cond_t ended;
    cubby_value *observation; /* Once it has ended. */
    size_t followers;
    const host_turn *held_by; /* A turn that may still collect it. */
    bool kept;      /* Somebody was told that it runs, and may come back for its result. */
    bool has_place; /* Among the jobs that the limits allow. */
    bool is_owed;   /* It has a row, and its end has not been dealt with. */
    bool is_being_reported;
} job;

/* jobs.c */
bool job_is_chosen(const job *self, const job_choice *choice);
bool job_is_running_locked(const job *self);
void job_set_locked(job *self, const char *fact, cubby_value *value); /* Takes the value. */
void job_stop_locked(job *self);
job_choice job_choice_of_chat(const host_turn *turn);

/* job_reports.c */
bool jobs_are_reported(const host_turn *turn);

/* CUBBY_LIMIT, in words for the model, if the turn may not leave one more job. */
int jobs_check_room_locked(const host_turn *turn, cubby_error *error);

/* From now on the chat is to be told of its end. Gives whether it may outlive the turn. */
bool job_promise_locked(job *self, const host_turn *turn);
void jobs_watch_locked(jobs *self);

/* job_rows.c. A row that has gone is never written again: its chat has been forgotten. */
int job_row_add_locked(job *self, cubby_error *error);
void job_row_update_locked(job *self);
void job_row_remove_locked(job *self);
bool job_row_is_gone(host *host, const cubby_value *facts);

/* Adds the jobs that earlier processes left for the network accounts, as ones that have ended. */
int jobs_resume(host *host, cubby_error *error);

/* job_words.c. Pure. {how, advice, output}: the first two are the host's words, and the last is
 * the box's. */
cubby_value *job_ending(const job *self);
cubby_value *job_ending_by_restart(void);
cubby_value *job_ending_by_limit(void);

/* {summary, reason, text}, as in a host_wakeup. */
cubby_value *job_report(const cubby_value *facts);

#endif
