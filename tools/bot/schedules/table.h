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
 *   is_paused            1 if its chat has refused a reply for good, and 2 if its owner has left */
#ifndef TOOLS_BOT_SCHEDULES_TABLE_H
#define TOOLS_BOT_SCHEDULES_TABLE_H

#include "system/database.h"
#include "tools/bot/schedules/schedules.h"
#include "tools/host/host.h"

/* Stores a row, synced, and sets its `number`. CUBBY_LIMIT past a bound. If its sender already has
 * the same one, it gets that number, and the result is 1. */
int table_add(database *tables, const schedule_bounds *bounds, cubby_value *row,
              cubby_error *error);

/* Those of a chat and all its threads, soonest first. */
int table_of_chat(database *tables, const chat_name *chat, cubby_value **rows, cubby_error *error);

/* Pauses those of one chat or thread, and gives how many. */
int table_pause(database *tables, const chat_name *chat, cubby_error *error);

/* Pauses all that the row's sender has in its chat, with its threads. */
int table_pause_for_owner(database *tables, const cubby_value *row, cubby_error *error);

/* Resumes those that waited for a message there, or for one of its sender's. Gives how many. */
int table_resume(database *tables, const host_message *message, cubby_error *error);

/* Such as "every day at 09:00 (Europe/Berlin), next on Mon 2027-01-04 09:00". */
void table_append_times(const cubby_value *row, cubby_buffer *out);

#endif
