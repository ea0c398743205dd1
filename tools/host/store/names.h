/* The names that people know each other and their chats by. Users choose them, so they are not
 * unique, and are shown beside the id. An `account` of NULL is the local one. Any thread; blocks.
 */
#ifndef TOOLS_HOST_STORE_NAMES_H
#define TOOLS_HOST_STORE_NAMES_H

#include "system/database.h"
#include "tools/host/host.h"

/* Keeps the names of a message's sender and chat, if they have changed. Not synced. */
void names_note(database *database, const host_message *message);

/* One line that is safe to print, such as `Ada (matrix @ada:example.org)`. Never NULL. */
cubby_value *names_of_person(database *database, const char *account, const char *id);
cubby_value *names_of_chat(database *database, const char *account, const char *id);

/* Finds what an operator typed: a name in any letter case, an id, or ACCOUNT:ID. They give
 * {account, id}, and a chat has `is_group` too. CUBBY_NOT_FOUND, or CUBBY_INVALID with the choices
 * if several fit. */
int names_find_person(database *database, const char *typed, cubby_value **found,
                      cubby_error *error);
int names_find_chat(database *database, const char *typed, cubby_value **found, cubby_error *error);

#endif
