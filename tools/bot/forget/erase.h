/* Carrying a forgetting out. The table `forgettings` has a row for each, whose `state` is
 *   asked    it waits to be confirmed
 *   due      it is confirmed, and whoever has its account's claim carries it out
 *   erased   its rows are deleted, and their bytes may still be in the database's file
 *   failed   it will not be tried again
 * A row is removed when all is done. A `failure` is for the operator who waits. Calls block. */
#ifndef TOOLS_BOT_FORGET_ERASE_H
#define TOOLS_BOT_FORGET_ERASE_H

#include "tools/bot/forget/plan.h"

typedef struct eraser {
    database *database;
    int folder_fd; /* STATE/chat */
    host *host;    /* NULL in a process that runs no turns. Then `boxes` is set. */
    client *boxes;
    cubby_wait wait;
    int64_t since_ms; /* Since when it has been at work, by the date. */
} eraser;

eraser eraser_of_host(host *host, cubby_wait wait);

/* Carries out what is due for an account whose claim this process has, tells those who asked in a
 * chat, and finishes what was cut. If the wait ends, the rest stays due. So does one that
 * other members' turns hold up. Gives how long to let their chats go on before the next call, or 0.
 */
int64_t eraser_run_due(const eraser *self, const char *account);

/* Forgets a local chat at once. CUBBY_BUSY while another process runs a turn in it. */
int eraser_run_local(const eraser *self, const char *chat, cubby_error *error);

/* Finishes the forgettings that are `erased`, if there are any. */
int eraser_scrub(const eraser *self, cubby_error *error);

/* For the operator: has a network account's target forgotten, and waits for that. If a bot serves
 * the account, it does the work, and `is_slow` is called once if that takes a while. */
int eraser_order(const eraser *self, forget_target target, void (*is_slow)(void),
                 cubby_error *error);

/* Has a chat told, in a way that stores nothing. `person` and `reply_to` may be NULL. */
void eraser_tell(host *host, const chat_name *name, const char *person, const char *reply_to,
                 const char *words);

#endif
