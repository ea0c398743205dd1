/* Whose a box is, in the names that people know. A label is only shown and searched: users choose
 * these names, and nothing rests on them. Calls block. */
#ifndef TOOLS_CLI_BOX_LABELS_H
#define TOOLS_CLI_BOX_LABELS_H

#include "system/database.h"

/* The state folder's chat database as it is, for reading, or NULL. It is neither made nor brought
 * to a newer format, so root may read another user's. */
database *chats_open_as_is(const char *state_dir);

/* A LangBot box's `chat` as an item of tools/host/store/name_choice.h, or NULL. */
cubby_value *langbot_chat_item(const cubby_value *chat);

/* A copy of an array of boxes' descriptions, in which each box of a known chat has `label`: one
 * line that is safe to print. */
cubby_value *box_labels_add(const char *state_dir, const cubby_value *boxes);

/* Those of `boxes` whose chat or member is `typed`, as such items. Each has its `box`, and the
 * box's id for a `key`. */
cubby_value *box_labels_search(const char *state_dir, const cubby_value *boxes, const char *typed);

#endif
