/* Only the process that serves an account can stop its work, so that one forgets for it. It is told
 * that something is due through a named pipe, which other processes can reach too. */
#ifndef TOOLS_BOT_FORGET_WATCH_H
#define TOOLS_BOT_FORGET_WATCH_H

#include "tools/host/host.h"

typedef struct forget_watch forget_watch;

/* Starts a thread for the host's accounts, which first takes up what an earlier process left. */
int forget_watch_open(host *host, forget_watch **opened, cubby_error *error);

/* Call it before host_close(). A forgetting that it cuts stays due. NULL is fine. */
void forget_watch_close(forget_watch *self);

/* Wakes the account's watch, if it has one. `folder_fd` is STATE/chat. Does not block. */
void forget_watch_wake(int folder_fd, const char *account);

#endif
