/* Accepted files, from the moment they leave a box until they lie in the user's folder. A process
 * may die at any point: each file still arrives, once. Any thread; calls block.
 *
 * A file is {id, chat, run_id, name, type, size, sha256, spool}, the last being its name in its
 * run's folder. Only the holder of a run's claim may work on its folder and files. */
#ifndef TOOLS_HOST_STORE_SPOOL_H
#define TOOLS_HOST_STORE_SPOOL_H

#include "tools/host/store/schema.h"

typedef struct spool {
    database *database;
    int folder_fd; /* The host's folder, borrowed. */
    int files_fd;
    char *out_dir; /* Absolute. */
} spool;

/* Told of a file with its `path` before the spool forgets it, so a crash may repeat a report and
 * never loses one; or with the `error` that keeps it waiting. */
typedef struct spool_reporter {
    void (*report)(void *user, const cubby_value *record);
    void *user;
} spool_reporter;

/* Also removes what dead processes wrote and never got to accept. */
int spool_init(spool *spool, database *database, int folder_fd, const char *out_dir,
               cubby_error *error);
void spool_clear(spool *spool);

/* Opens a run's folder, to write and sync files in. */
int spool_run_open(spool *spool, const char *run_id, int *fd, cubby_error *error);

/* Records files that have been written there: all of them, or none. */
int spool_accept(spool *spool, const cubby_value *files, cubby_error *error);

/* Removes from a run's folder what is not accepted and waiting, and the folder if that is all. */
void spool_run_tidy(spool *spool, const char *run_id);

int spool_deliver(spool *spool, const cubby_value *file, spool_reporter reporter,
                  cubby_error *error);

typedef struct spool_request {
    const char *chat;
    const char *claimed_run; /* One whose claim the caller holds. May be NULL. */
    bool collect;            /* Into this spool's folder, and not the one each was accepted for. */
} spool_request;

/* Delivers the chat's files whose runs nobody else has claimed. It tries all, and fails if one that
 * is for this spool's folder still waits. */
int spool_deliver_waiting(spool *spool, const spool_request *request, spool_reporter reporter,
                          cubby_error *error);

#endif
