/* Showing people, chats and boxes by name, and finding the one that an operator typed. Pure.
 *
 * An item is {account, id, name, shown, key}, and may have arrays of `other_names` and `other_ids`.
 * `key` finds it and no other. An item is also found by the id of its `sender`, if nothing else is.
 */
#ifndef TOOLS_HOST_STORE_NAME_CHOICE_H
#define TOOLS_HOST_STORE_NAME_CHOICE_H

#include <cubby/value.h>

/* `NAME (ACCOUNT ID)`, or `ACCOUNT ID` for an empty name. It is safe to print. */
cubby_value *name_shown(cubby_text name, const char *account, const char *id);

/* The item for what one member has in a chat. `name` and `id` are the member's, and may be NULL. */
cubby_value *name_of_member(const cubby_value *chat, const cubby_value *name, const char *id);

/* The items that fit best. */
cubby_value *name_choices(const cubby_value *items, const char *typed);

/* CUBBY_NOT_FOUND, or CUBBY_INVALID with the choices if several fit. `noun` is for those errors. */
int name_choose(const cubby_value *items, const char *noun, const char *typed, cubby_value **found,
                cubby_error *error);

/* Words to put after a message that nothing fits: those items that hold `typed`, or "". */
cubby_value *name_hint(const cubby_value *items, const char *typed);

#endif
