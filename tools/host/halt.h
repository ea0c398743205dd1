/* Ending all the work of a chat or a person, and keeping it ended for a while, as forgetting must.
 * Any thread but a turn's; calls block. */
#ifndef TOOLS_HOST_HALT_H
#define TOOLS_HOST_HALT_H

#include "tools/host/platform.h"

/* Borrowed until the halt ends. */
typedef struct halt_target {
    const char *account; /* NULL is the local one. */
    const char *chat;    /* Its first id, with all its threads. NULL is any. */
    const char *sender;  /* NULL is anybody. */

    /* Chats' ids as keys, or NULL. Other people's turns there may hold the target's words, so none
     * starts, and one that runs is waited for. A message that waits there loses what it quotes of
     * the sender, or of a message whose id is a key of `message_ids`. */
    const cubby_value *shared, *message_ids;
} halt_target;

typedef struct host_halted host_halted;

/* Drops the target's waiting messages, cuts its turns and kills its jobs, all without a word, and
 * returns once they have ended. Until host_halt_end() no turn of the target's starts, and
 * host_wake() gives CUBBY_BUSY for it. Nothing is sent to its chat or, with a `sender`, to
 * the `shared` ones.
 *
 * Commands are neither held nor waited for, so one may call this. After a failure nothing is held.
 */
int host_halt(host *host, const halt_target *target, cubby_wait wait, host_halted **halted,
              cubby_error *error);

/* NULL is fine. */
#define AUTO_HALT CUBBY_CLEANUP(host_halt_end)
void host_halt_end(host_halted **halted);

#endif
