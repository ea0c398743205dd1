/* The names that people know each other and their chats by. Users choose them, so they are not
 * unique, and are shown beside the id. An `account` of NULL is the local one. Any thread; blocks.
 */
#ifndef TOOLS_HOST_STORE_NAMES_H
#define TOOLS_HOST_STORE_NAMES_H

#include "system/database.h"
#include "tools/host/host.h"

/* Keeps the names of a message's sender and chat, if they have changed. A name that is NULL is not
 * known, and an empty one is gone. Not synced. */
void names_note(database *database, const host_message *message);

/* One line that is safe to print, such as `Ada (matrix @ada:example.org)`, or only the part in
 * parentheses. A private chat goes by its person's name. Never NULL. */
cubby_value *names_of_person(database *database, const char *account, const char *id);
cubby_value *names_of_chat(database *database, const char *account, const char *id);

/* All that the database knows of, also from before names were kept: [{account, id, name, shown,
 * key}]. `name` may be null, `shown` is the line above, and `key` finds this one and no other. A
 * chat has `is_group` too, and if it is private its `sender`, where that is known. */
int names_list_people(database *database, cubby_value **people, cubby_error *error);
int names_list_chats(database *database, cubby_value **chats, cubby_error *error);

/* Finds what an operator typed: a name in any letter case, an id, ACCOUNT:ID, a `key` or a `shown`.
 * What has the form of an id is never taken for a name. They give an item of the lists above.
 * CUBBY_NOT_FOUND, or CUBBY_INVALID with the choices if several fit. */
int names_find_person(database *database, const char *typed, cubby_value **found,
                      cubby_error *error);
int names_find_chat(database *database, const char *typed, cubby_value **found, cubby_error *error);

/* Whose each of the host's boxes is, by its name: an item as name_choice.h has it, for a chat, a
 * person or one member of a group. It is null for a box that several chats and people share. */
int names_of_boxes(database *database, cubby_value **users, cubby_error *error);

#endif
