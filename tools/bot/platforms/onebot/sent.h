/* The bot's last sends. QQ's history holds no key of ours, so only these tell a reply from an
 * earlier one with the same words. They are kept as the account's cursor, for which OneBot has no
 * other use. Any thread. */
#ifndef TOOLS_BOT_PLATFORMS_ONEBOT_SENT_H
#define TOOLS_BOT_PLATFORMS_ONEBOT_SENT_H

#include "tools/host/host.h"

typedef struct onebot_sent {
    pthread_mutex_t lock;
    host *host;
    const char *account;
    cubby_value *sends; /* [[the end of its key, message id, time]], oldest first */
} onebot_sent;

/* Takes up what an earlier process noted. Only the first call counts. */
void onebot_sent_load(onebot_sent *self, const platform_listener *listener);

/* `id` is 0 for a send that QQ refused. */
void onebot_sent_add(onebot_sent *self, const char *key, int64_t id);

/* What was last noted for this key, or -1. */
int64_t onebot_sent_id(onebot_sent *self, const char *key);

bool onebot_sent_has(onebot_sent *self, int64_t id);

/* The time, in seconds since the epoch, from which no send has been forgotten. */
int64_t onebot_sent_since(onebot_sent *self);

#endif
