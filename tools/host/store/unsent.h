/* What a chat was told of replies that will never reach it, until its model has been told too. A
 * chat keeps its last ten, for a week. Nothing here is synced. Any thread; calls block. */
#ifndef TOOLS_HOST_STORE_UNSENT_H
#define TOOLS_HOST_STORE_UNSENT_H

#include "system/database.h"

void unsent_add(database *database, const char *launcher, cubby_text text);

/* Gives a chat's rows, {text}, oldest first, and forgets them. */
cubby_value *unsent_take(database *database, const char *launcher);

#endif
