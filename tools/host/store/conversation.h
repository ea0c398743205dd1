/* Which of a chat's conversations is the current one. A chat is named by its launcher, such as
 * person_main, and that is also the id of its first conversation. Any thread; calls block. */
#ifndef TOOLS_HOST_STORE_CONVERSATION_H
#define TOOLS_HOST_STORE_CONVERSATION_H

#include "tools/host/store/schema.h"

int conversation_current(database *database, const char *launcher, cubby_value **id,
                         cubby_error *error);

/* The launcher of a conversation's chat. It points into the id. */
const char *conversation_launcher(const char *id);

/* Later turns get a conversation with no history and no state. The earlier one stays stored. */
int conversation_start_new(database *database, const char *launcher, cubby_error *error);

#endif
