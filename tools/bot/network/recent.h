/* The last few values that were noted, by key. It starts as zeros but for `max`. Any thread. */
#ifndef TOOLS_BOT_NETWORK_RECENT_H
#define TOOLS_BOT_NETWORK_RECENT_H

#include "tools/host/host.h"

typedef struct recent {
    size_t max;
    pthread_mutex_t lock;
    cubby_value *values; /* The oldest is first. */
    host *host;
    const char *account;
} recent;

void recent_clear(recent *self);

/* From now on it is stored as the account's cursor, for a platform that has no other use for that.
 * It takes up what an earlier process noted. Only the first call counts. */
void recent_keep(recent *self, const platform_listener *listener);

void recent_set_take(recent *self, const char *key, cubby_value *value);

/* NULL if the key has none. Then `may_be_forgotten`, which may be NULL, says if it may have had. */
cubby_value *recent_get(recent *self, const char *key, bool *may_be_forgotten);

#endif
