/* What each person, and the whole bot, have used in a day. It outlasts forgetting, so a person is
 * only a hash in it, and another on each day. Nothing here syncs. */
#ifndef TOOLS_HOST_STORE_DAILY_USE_H
#define TOOLS_HOST_STORE_DAILY_USE_H

#include "system/day.h"
#include "tools/host/store/schema.h"

typedef struct daily_use {
    int64_t tokens, turns;
} daily_use;

/* Adds to the person's and the bot's count for the day that it is in `when`. */
int daily_use_add(database *database, const cubby_zone *when, const char *account, const char *id,
                  daily_use more, cubby_error *error);

int daily_use_read(database *database, const cubby_zone *when, const char *account, const char *id,
                   daily_use *person, daily_use *bot, cubby_error *error);

/* Drops the counts of earlier days. */
int daily_use_expire(database *database, const cubby_zone *when, cubby_error *error);

/* The name of the zone in which days were last counted, or NULL. */
cubby_value *daily_use_zone(database *database);

#endif
