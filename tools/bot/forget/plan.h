/* What is a chat's or a person's, in the chat database and among the boxes. Calls block. */
#ifndef TOOLS_BOT_FORGET_PLAN_H
#define TOOLS_BOT_FORGET_PLAN_H

#include "system/database.h"
#include "tools/host/host.h"

/* It has `chat` or `sender`. The local account, which is NULL, has only chats. */
typedef struct forget_target {
    const char *account, *chat, *sender;
} forget_target;

/* But for `boxes`, its values are sets: objects of which only the keys count. */
typedef struct forget_plan {
    database *database;
    forget_target target; /* Borrowed. */

    /* What goes whole. A launcher has its chat's id for a value. */
    cubby_value *chats, *launchers, *conversations, *state_owners;
    cubby_value *people; /* Who has spoken there. */

    /* What stays, less the person's part. */
    cubby_value *shared_chats, *shared_conversations, *shared_owners;
    cubby_value *message_ids; /* Of the person's talk. */

    cubby_value *boxes;     /* An array of descriptions. */
    cubby_value *box_names; /* Also of boxes that no longer exist. */
    size_t kept_boxes;      /* That the target has used, and that are not its own. */
} forget_plan;

/* Changes nothing. With NULL for `boxes`, it finds none. Clear the plan either way. */
int forget_plan_make(forget_plan *plan, database *database, client *boxes, forget_target target,
                     cubby_wait wait, cubby_error *error);
#define AUTO_FORGET_PLAN CUBBY_CLEANUP(forget_plan_clear)
void forget_plan_clear(forget_plan *plan);

/* summary.c. Appends what will go and what will stay, as lines of plain text that name nobody.
 * `to_person` words it for the person who is to be forgotten. */
int forget_plan_describe(const forget_plan *plan, bool to_person, cubby_buffer *out,
                         cubby_error *error);

/* boxes.c. The first is forget_plan_make()'s last step. */
int forget_boxes_find(forget_plan *plan, client *boxes, cubby_wait wait, cubby_error *error);
int forget_boxes_delete(const forget_plan *plan, client *boxes, cubby_wait wait,
                        cubby_error *error);

/* Deletes the box {door, tenant, name, id}, and what the engine keeps of it. One that no longer
 * exists has no `id`. */
int forget_box(client *boxes, const cubby_value *box, cubby_wait wait, cubby_error *error);

/* part.c. The person's part of the shared conversations, and of their state. */
int forget_part_count(const forget_plan *plan, int64_t *messages, cubby_error *error);
int forget_part_erase(const forget_plan *plan, cubby_error *error);

/* tables.c. Erasing belongs in a transaction. */
int forget_tables_count(const forget_plan *plan, const char *table, int64_t *rows,
                        cubby_error *error);
int forget_tables_erase(const forget_plan *plan, cubby_error *error);

/* Whether tables.c says how a table's rows are forgotten, or why they stay. */
bool forget_knows_table(const char *table);

#endif
