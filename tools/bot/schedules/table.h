/* The table `schedules`. It is all that is kept of them, and another process may delete its rows.
 * Any thread; calls block.
 *
 * Beside its chat's address, a row has:
 *   number               what people call it by. None is used twice
 *   sender, sender_name  who asked, and `asked_in`, the platform's id of that message
 *   task                 what the model is to do
 *   zone, rule, start    as in a series, with the rule as text. It is null for a single run
 *   due                  the moment of the next run
 *   last_due, moved_at   the `due` before this one, and when that was replaced
 *   depth                for its turn's host_wakeup. Above 0 if no person's message made it
 *   is_paused            its chat has refused a reply for good, and nobody has written since */
#ifndef TOOLS_BOT_SCHEDULES_TABLE_H
#define TOOLS_BOT_SCHEDULES_TABLE_H

#include "system/database.h"
#include "tools/bot/schedules/schedules.h"

/* Stores a row, synced, and sets its `number`. CUBBY_LIMIT past a bound. If its sender already has
 * the same one, it gets that number, and the result is 1. */
int table_add(database *tables, const schedule_bounds *bounds, cubby_value *row,
              cubby_error *error);

/* Those of a chat and all its threads, soonest first. */
int table_of_chat(database *tables, const chat_name *chat, cubby_value **rows, cubby_error *error);

/* Pauses or resumes those of one chat or thread. Gives how many it changed. */
int table_set_paused(database *tables, const chat_name *chat, bool paused, cubby_error *error);

/* Such as "every day at 09:00 (Europe/Berlin), next on Mon 2027-01-04 09:00". */
void table_append_times(const cubby_value *row, cubby_buffer *out);

#endif
