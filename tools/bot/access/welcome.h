/* Tells those who were given a code that an admin has let them in. `cubby bot allow` is another
 * process, so a thread looks at the database each second, but only while a code is out. */
#ifndef TOOLS_BOT_ACCESS_WELCOME_H
#define TOOLS_BOT_ACCESS_WELCOME_H

#include "system/database.h"
#include "tools/host/host.h"

#include <pthread.h>

typedef struct welcomer {
    database *database;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    host *host;
    pthread_t thread;
    bool has_thread, has_news, is_stopped;
} welcomer;

/* Call it at the start, and whenever a code has been given out. Any thread. */
void welcomer_wake(welcomer *self, host *host);

/* After this it no longer uses the host. */
void welcomer_stop(welcomer *self);

#endif
