/* A box whose key names no bot, as those of Cubby 0.1.0 and of LocalAgent do, goes to the chat that
 * surely made it. That is decided once, when the agent names the chat's new, empty box: the new box
 * is deleted, and the old one takes its name. The two may be on different replicas. Any thread;
 * the calls block. */
#ifndef BOX_DOORS_LANGBOT_INHERITANCE_H
#define BOX_DOORS_LANGBOT_INHERITANCE_H

#include "box/doors/langbot/routing.h"

/* Call it before a box_exec is served. Gives 1 with the reply if the agent must first bring its
 * `evidence`, {only_bot, first_message_s}. */
int inheritance_settle(const routing *self, rpc_request *request, cubby_value **reply,
                       cubby_error *error);

/* One replica's part, with the data {new_name, old_name}. Inspecting gives what it finds here of
 * {is_settled, has_files, old}. The others leave alone a box that has its chat. */
#define ACTION_INSPECT_BOXES "cubby_inspect_boxes"
#define ACTION_DELETE_NEW_BOX "cubby_delete_new_box"
#define ACTION_RENAME_OLD_BOX "cubby_rename_old_box"
typedef int inheritance_step(langbot *door, const tenant *caller, const cubby_value *data,
                             cubby_wait wait, cubby_value **reply, cubby_error *error);
inheritance_step inheritance_inspect, inheritance_delete_new, inheritance_rename_old;

#endif
