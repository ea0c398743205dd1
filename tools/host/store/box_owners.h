/* Who has used each box of a network account, and whom it is reserved for. Any thread; calls block.
 *
 * A plugin chooses the reuse key, so the key proves nothing. Whoever has been in a box may have
 * left a program there, and whatever a box was given may have been copied into its files. So a box
 * gets what is given to a chat or a person only if no other has ever used it, and from then on no
 * other may. The table holds digests and no ids, so it can outlast a chat that is forgotten. */
#ifndef TOOLS_HOST_STORE_BOX_OWNERS_H
#define TOOLS_HOST_STORE_BOX_OWNERS_H

#include "system/database.h"
#include "tools/host/platform.h"

typedef struct box_user {
    const chat_name *chat;
    const char *sender;
    const char *holder;        /* The host's. */
    bool for_chat, for_person; /* The turn brings something that was given to that. */
    bool is_personal;          /* No other member shares the turn's conversation. */
} box_user;

/* Records the use of a box, and gives its name: the key or, if the user may not have that box, one
 * that is made from the key. With `exact`, that is CUBBY_DENIED instead. On success it returns what
 * box_owners_is_stale() would. */
int box_owners_enter(database *tables, const box_user *user, const char *key, bool exact,
                     cubby_value **name, cubby_error *error);

/* Gives 1 if the box is reserved, and may still run what another host than `holder` started. */
int box_owners_is_stale(database *database, const char *holder, const char *account,
                        const char *name, cubby_error *error);
int box_owners_set_fresh(database *database, const char *holder, const char *account,
                         const char *name, cubby_error *error);

/* Gives 1 if any box is reserved. */
int box_owners_has_reserved(database *database, cubby_error *error);

/* Gives 1 if the box is reserved for another chat or person. */
int box_owners_is_others(database *database, const chat_name *chat, const char *sender,
                         const char *name, cubby_error *error);

#endif
