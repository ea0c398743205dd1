/* Who may talk to the bot: those whom its file names, and those whom an admin has let in. */
#ifndef TOOLS_BOT_ACCESS_H
#define TOOLS_BOT_ACCESS_H

#include "tools/bot/platform_type.h"

/* What the file says of one account. Both are arrays of ids, or NULL. One list holds people and
 * chats, so a platform must never give a group an id that a person could have. */
typedef struct access_account {
    const char *name;
    const cubby_value *admins;
    const cubby_value *allow;  /* People or chats; "*" is everybody. */
    const platform_type *type; /* With NULL, any word may be an id. */
} access_account;

typedef struct access_rules access_rules;

/* `accounts` is borrowed. Call it before host_open(), which may start turns. */
int access_open(const char *state_dir, const access_account *accounts, size_t count,
                access_rules **opened, cubby_error *error);
void access_close(access_rules *self); /* NULL is fine. */

/* Prints a code for each account that has no admin. Call it once host_open() has shown that no
 * other process serves them, since a code works only in the process that printed it. */
int access_offer_codes(access_rules *self, cubby_error *error);

/* Between these two, people who are let in are told so, and those who are to be forgotten are. Call
 * them after host_open() and before host_close(). Stopping NULL is fine. */
void access_start(access_rules *self, host *host);
void access_stop(access_rules *self);

/* The parts of a host_policy, with the chat commands among them. Any thread. */
host_route access_route(access_rules *self, const host_message *message);
int access_run_command(access_rules *self, host *host, const host_message *message,
                       cubby_value **reply, cubby_error *error);
bool access_is_admin(access_rules *self, const host_message *message);
bool access_may_talk(access_rules *self, const chat_name *chat, const char *sender);
bool access_may_join(access_rules *self, const chat_name *chat, const char *inviter);

#endif
