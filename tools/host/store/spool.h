/* The bytes of accepted files, from the moment they leave a box until they are delivered. Each has
 * a row in the outbox. Any thread; calls block.
 *
 * A file is {id, run_id, name, type, size, sha256, spool}, the last being its name in its run's
 * folder. Only the holder of a run's claim may tidy that folder. */
#ifndef TOOLS_HOST_STORE_SPOOL_H
#define TOOLS_HOST_STORE_SPOOL_H

#include "system/database.h"

#include <limits.h>

typedef struct spool {
    database *database;
    int folder_fd; /* The host's folder, borrowed. */
    int files_fd;
    char *out_dir; /* Absolute. */
    int64_t max_bytes;
} spool;

typedef struct file_name {
    char text[NAME_MAX + 1];
} file_name;

/* Also removes what dead processes wrote and never got to accept. */
int spool_init(spool *spool, database *database, int folder_fd, const char *out_dir,
               int64_t max_bytes, cubby_error *error);
void spool_clear(spool *spool);

/* A file's path from `files_fd`. */
file_name spooled_name(const cubby_value *file);

/* Opens a run's folder, to write and sync files in. */
int spool_run_open(spool *spool, const char *run_id, int *fd, cubby_error *error);

/* Call it in the transaction that adds a chat's files. CUBBY_LIMIT if the spool would hold too
 * much, or that chat with its threads more than half of it, so that one chat cannot stop the
 * others' files. */
int spool_check_bound(spool *spool, const cubby_value *address, cubby_error *error);

/* Removes from a run's folder what is not accepted and waiting, and the folder if that is all. */
void spool_run_tidy(spool *spool, const char *run_id);

/* The same, unless somebody has the run's claim; and that for every run. */
void spool_run_sweep(spool *spool, const char *run_id);
void spool_sweep(spool *spool);

#endif
