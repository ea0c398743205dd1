/* Whose a box's CPU time is. A box counts all that it has ever used, and one turn at a time pays
 * for the rise of that count: the last that took the box or, once that has ended, one whose job
 * runs there. Only that turn's row has `box_cpu_ms`, which is the count that it has paid up to. */
#ifndef TOOLS_HOST_STORE_BOX_USERS_H
#define TOOLS_HOST_STORE_BOX_USERS_H

#include "tools/host/store/token_use.h"

/* In a transaction. `turn` is as for token_use_open(), with {reuse_key, box_cpu_ms}. To take a box,
 * the count may be -1, for unknown. */
int box_users_take(database *database, const cubby_value *turn, cubby_error *error);
int box_users_leave(database *database, const cubby_value *turn, cubby_error *error);

/* The row of the turn that pays, or else of the last one, with `is_shared` if the box has had
 * another sender. NULL if no turn has used the box. */
int box_users_find(database *database, const char *account, const char *reuse_key,
                   cubby_value **user, cubby_error *error);

/* The key of the last box that this sender used in this conversation. NULL if they used none. */
int box_users_last_key(database *database, const char *launcher, const char *sender,
                       cubby_value **key, cubby_error *error);

#endif
