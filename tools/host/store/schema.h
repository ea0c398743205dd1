/* The chat database, which several processes may share. Blocks. */
#ifndef TOOLS_HOST_STORE_SCHEMA_H
#define TOOLS_HOST_STORE_SCHEMA_H

#include "system/database.h"

/* Opens or makes the database in `folder`, of which `folder_fd` is the descriptor. One of an older
 * format is migrated, and one of a newer format is refused untouched. */
int database_open(const char *folder, int folder_fd, database **opened, cubby_error *error);

#endif
