/* Whose a box's CPU time is. A box counts all that it has ever used. From when a turn takes the box
 * until the next one does, the rise of that count is charged to that turn's sender, chat and time.
 * So a job that goes on after its turn is still theirs. Call these in a transaction. */
#ifndef TOOLS_HOST_STORE_BOX_USERS_H
#define TOOLS_HOST_STORE_BOX_USERS_H

#include "tools/host/store/token_use.h"

/* Charges the last user for what the box has used since it was last asked. */
int box_users_settle(database *database, const char *account, const char *reuse_key,
                     int64_t box_cpu_ms, cubby_error *error);

/* The same, and makes `spender`, as token_use_charge() takes it, the last user. */
int box_users_take(database *database, const cubby_value *spender, const char *reuse_key,
                   int64_t box_cpu_ms, cubby_error *error);

/* The last user, as a spender with {is_shared, counted_cpu_ms}, or NULL. Needs no transaction. */
int box_users_find(database *database, const char *account, const char *reuse_key,
                   cubby_value **user, cubby_error *error);

/* What the box has used and that user has not been charged for. */
int64_t box_users_owed_ms(const cubby_value *user, int64_t box_cpu_ms);

#endif
