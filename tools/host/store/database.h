/* The host's SQLite database, which several processes may share. A change is on disk when its call
 * returns. Any thread; calls block. */
#ifndef TOOLS_HOST_STORE_DATABASE_H
#define TOOLS_HOST_STORE_DATABASE_H

#include <cubby/value.h>

typedef struct database database;

/* Opens or makes the database in `folder`, of which `folder_fd` is the descriptor. One of an older
 * format is migrated, and one of a newer format is refused untouched. */
int database_open(const char *folder, int folder_fd, database **opened, cubby_error *error);
void database_close(database *database);

/* Runs one statement with an array of strings and integers for its `?`s. `rows` may be NULL; else
 * it gets an array of objects, by column name. */
int database_run_take(database *database, const char *sql, cubby_value *parameters,
                      cubby_value **rows, cubby_error *error);

/* Runs one statement for each array in `batch`: all of them, or none. */
int database_run_batch(database *database, const char *sql, const cubby_value *batch,
                       cubby_error *error);

#endif
