/* A consistent copy of an SQLite database that another process may be writing. Blocks. */
#ifndef TOOLS_ADMIN_BACKUP_DATABASE_H
#define TOOLS_ADMIN_BACKUP_DATABASE_H

#include <cubby/error.h>

/* Gives the copy as an open file with no name. `amendment` is SQL to run on it, or NULL. */
int database_snapshot(const char *path, const char *amendment, int *fd, cubby_error *error);

#endif
