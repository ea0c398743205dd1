/* A SQLite file, with values for parameters and rows. Any thread; calls block.
 *
 * Errors: CUBBY_EXISTS for a key that is taken, CUBBY_LIMIT for a full disk, and CUBBY_BUSY if
 * another process holds the file for too long. */
#ifndef SYSTEM_DATABASE_H
#define SYSTEM_DATABASE_H

#include <cubby/value.h>

typedef struct database database;

typedef struct database_options {
    const char *name; /* For errors that should not show the path, or NULL. */
    int busy_timeout_ms;
    /* Step N is the SQL that takes format N to the next. A new file takes them all, and one of a
     * newer format is refused untouched. Without steps, a file is opened as it is, and not made. */
    const char *const *steps;
    size_t step_count;
    const char *pragmas; /* Run before the steps, or NULL. */
    /* Several processes write to it. Any other file opens on a full disk too, where it shuts other
     * processes out until it is closed. */
    bool shared;
} database_options;

int database_open_file(const char *path, const database_options *options, database **opened,
                       cubby_error *error);
void database_close(database *self);
#define AUTO_DATABASE CUBBY_CLEANUP(database_clear)
void database_clear(database **self);

/* Runs one statement. `parameters` is an array for its `?`s, an object for its `:name`s, or NULL.
 * `rows` may be NULL; else it gets an array of objects, by column name. Outside a transaction, a
 * change is on disk when the call returns. */
int database_run_take(database *self, const char *sql, cubby_value *parameters, cubby_value **rows,
                      cubby_error *error);

/* The same, as DATABASE_UNSYNCED. */
int database_run_unsynced_take(database *self, const char *sql, cubby_value *parameters,
                               cubby_value **rows, cubby_error *error);

typedef enum database_sync {
    /* On disk when committed, and so is every earlier change, unless this one changed nothing. */
    DATABASE_SYNCED,
    /* Outlives the process. A power cut may undo it, whole, with all that came after it. */
    DATABASE_UNSYNCED,
} database_sync;

/* This thread's statements, until the commit, happen all or not at all. Other threads and writers
 * wait meanwhile. Leaving the block without a commit undoes them. Transactions nest, and the
 * outermost says whether all within it is synced.
 *
 *     AUTO_TRANSACTION database *transaction = NULL;
 *     CUBBY_TRY(database_begin(chats, DATABASE_SYNCED, &transaction, error));
 *     CUBBY_TRY(database_run_take(chats, ...));
 *     return database_commit(&transaction, error); */
#define AUTO_TRANSACTION CUBBY_CLEANUP(database_roll_back)
int database_begin(database *self, database_sync sync, database **transaction, cubby_error *error);
int database_commit(database **transaction, cubby_error *error);
void database_roll_back(database **transaction);

/* Leaves nothing of deleted rows in the file's free space or in its log. It writes the whole file
 * anew, so it needs that much room twice, and implicit rowids may change. Not in a transaction. */
int database_scrub(database *self, cubby_error *error);

/* For SQLite's other interfaces, while no other thread uses the database. */
struct sqlite3 *database_handle(database *self);

#endif
