/* A chat as the tables name it. Pure. */
#ifndef TOOLS_HOST_STORE_ADDRESS_H
#define TOOLS_HOST_STORE_ADDRESS_H

#include "tools/host/platform.h"

/* The one string that stands for a chat, and for no other. A local chat's is person_ID or
 * group_ID. */
cubby_value *launcher_of(const chat_name *chat);

/* The reverse, without the thread: {account, id, is_group}, or NULL if it is no launcher. */
cubby_value *launcher_chat(const char *launcher);

/* The columns that the inbox and the outbox share: {launcher, account, chat, thread, is_group,
 * holder}. `holder` is the claim of the host that has the row. */
cubby_value *address_of(const chat_name *chat, const char *holder);

/* Adds the address to an object of other columns, and gives that. */
cubby_value *address_with_take(const cubby_value *address, cubby_value *more);

/* The chat of an address or a row, into which it points. */
chat_name address_chat(const cubby_value *address);

#endif
