/* Who is in and who is out on one account: its lists in the bot's file, and what admins have stored
 * since. Nothing is cached, so another process's change holds at once. Any thread; calls block. */
#ifndef TOOLS_BOT_ACCESS_ROSTER_H
#define TOOLS_BOT_ACCESS_ROSTER_H

#include "system/database.h"
#include "tools/bot/access.h"

typedef struct roster {
    database *database;
    const access_account *account;
} roster;

typedef enum standing {
    STANDING_STRANGER,
    STANDING_DENIED,
    STANDING_ALLOWED,
    STANDING_ADMIN,
} standing;

/* A person's own standing, or else that of the chat, or else everybody's. A chat that has moved
 * goes by its later id first. `person` may be NULL. */
int roster_standing(const roster *self, const char *person, const chat_name *chat, standing *found,
                    cubby_error *error);

int roster_has_admin(const roster *self, bool *has, cubby_error *error);

/* Synced. With a NULL `name`, the one that is known stays. `welcome_in` is a private chat where
 * they are to be told, or NULL. */
int roster_set(const roster *self, const char *id, const char *name, standing wanted,
               const char *welcome_in, cubby_error *error);

typedef struct roster_order {
    const char *typed; /* A stranger's code, or the id of a person or a chat. */
    standing wanted;
    bool from_operator; /* Only they may let an admin out. */
    cubby_value **id;   /* Gets whom `typed` meant, on success. May be NULL. */
} roster_order;

/* Carries an order out, and appends a sentence on what now holds. CUBBY_NOT_FOUND for a code that
 * nobody has, and CUBBY_INVALID for any other mistake. */
int roster_change(const roster *self, roster_order order, cubby_buffer *out, cubby_error *error);

/* Appends the admins, those who are in and out, and those who wait: `max_lines` of each at most. */
int roster_append_all(const roster *self, size_t max_lines, cubby_buffer *out, cubby_error *error);

#endif
