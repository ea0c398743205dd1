/* How an account meets those who are not in yet: a stranger gets a code to show to an admin, and
 * the first admin sends the code that the terminal shows. Any thread; calls are quick. */
#ifndef TOOLS_BOT_ACCESS_PAIRING_H
#define TOOLS_BOT_ACCESS_PAIRING_H

#include "tools/bot/access/code.h"
#include "tools/bot/access/roster.h"

#include <pthread.h>

typedef struct pairing {
    roster roster;

    pthread_mutex_t lock;
    pairing_code admin_code; /* Never stored. It is kept when it is used up, to know it again. */
    int64_t admin_code_ends_ms;
    int64_t replies_spent_ms, joins_spent_ms; /* When each rate has its whole burst again. */
} pairing;

/* Prints a new code if the account has no admin, and no code that still works. */
int pairing_offer(pairing *self, cubby_error *error);

/* Whether this is the last code that was printed. */
bool pairing_knows(pairing *self, pairing_code code);

/* Makes the sender the first admin if the code is right, and gives 1 if so. */
int pairing_claim(pairing *self, const char *sender, const char *name, pairing_code code,
                  cubby_error *error);

/* Gives the reply to a stranger's private message, or leaves it NULL if they get none. */
int pairing_greet(pairing *self, const host_message *message, bool has_wrong_code,
                  cubby_value **reply, cubby_error *error);

/* Whether the bot joins a stranger's private chat. */
bool pairing_may_join(pairing *self, const char *inviter);

#define PAIRING_WRONG_CODE "That code is wrong, used or expired."

#endif
