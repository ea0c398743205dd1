/* What a listener cannot do without asking its platform, such as reading a gap in one chat. It is
 * done on other threads, so that no chat waits for another's, and is tried again if it fails. It is
 * stored in the account's cursor, beside the listener's own place, so a restart loses none of it.
 *
 * A job is an object under a key, usually a chat's id. One key's jobs run one at a time. */
#ifndef TOOLS_BOT_NETWORK_BACKLOG_H
#define TOOLS_BOT_NETWORK_BACKLOG_H

#include "tools/host/host.h"

typedef struct backlog backlog;

typedef struct backlog_try {
    const char *key;
    const cubby_value *job;
    cubby_wait wait;
    int64_t retry_after_ms; /* As in a receipt. */
} backlog_try;

typedef struct backlog_worker {
    /* Makes one try, and fails as a platform's `send` does. */
    int (*run)(void *user, backlog_try *attempt, cubby_error *error);

    /* After a final failure, or about three minutes of others but for rate limits. If this fails,
     * the job stays. Without it, a job gets only one try. */
    int (*give_up)(void *user, backlog_try *attempt, const cubby_error *cause, cubby_error *error);
    void *user;
} backlog_worker;

/* For one `listen`, and its thread. `place` gets what was last stored, or NULL at a first start. */
int backlog_open(const platform_listener *listener, backlog_worker worker, cubby_wait wait,
                 backlog **opened, cubby_value **place, cubby_error *error);

/* Cancels the tries that run, and waits for them. */
#define AUTO_BACKLOG CUBBY_CLEANUP(backlog_close)
void backlog_close(backlog **opened);

/* Stores the place with the jobs, and starts those that are new or were left by the last `listen`.
 */
int backlog_store_take(backlog *self, cubby_value *place, cubby_error *error);

/* A job may be a stretch {from, to}. If the key has a job, the new one takes its place, and starts
 * where that one did, or where that one ends if it is running and then succeeds. */
void backlog_add_take(backlog *self, const char *key, cubby_value *job);

bool backlog_has(backlog *self, const char *key);

/* Then add no job that a stranger can cause, and that can be done without. */
bool backlog_is_crowded(backlog *self);

/* Drops the jobs of the last `listen`. Call it before any has been started. */
void backlog_forget(backlog *self);

#endif
