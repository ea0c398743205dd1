/* What must still be recognised after a forgetting, without its id: who is in or out, and messages
 * that a platform may give again. Any thread. */
#ifndef TOOLS_BOT_FORGET_DIGEST_H
#define TOOLS_BOT_FORGET_DIGEST_H

#include "system/database.h"
#include "tools/host/message.h"
#include "tools/host/store/id_digest.h"

#define FORGOTTEN_PREFIX "forgotten-"

typedef struct forgotten_id {
    char text[sizeof FORGOTTEN_PREFIX + ID_DIGEST_CHARS];
} forgotten_id;

/* What stands for a person's or a chat's id. No platform has ids of this form. */
forgotten_id forgotten_id_of(const char *account, const char *id);

/* Keeps a message's digest for a week, as the inbox does an id. */
int forgotten_message_add(database *database, const char *account, const char *chat, const char *id,
                          cubby_error *error);
int forgotten_messages_prune(database *database, cubby_error *error);
bool forgotten_message_is(database *database, const host_message *message);

/* Counts a forgetting that a member has confirmed, and gives how many there were in the last hour.
 */
int forgotten_count_add(database *database, const char *account, const char *id,
                        cubby_error *error);
int64_t forgotten_count(database *database, const char *account, const char *id);

#endif
