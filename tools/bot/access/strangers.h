/* The strangers who have written to an account in the last hour, each with a code. A row is {id,
 * name, code, told_in, tellings, joins}. Nothing here is synced. Any thread; calls block. */
#ifndef TOOLS_BOT_ACCESS_STRANGERS_H
#define TOOLS_BOT_ACCESS_STRANGERS_H

#include "tools/bot/access/code.h"
#include "tools/bot/access/roster.h"

/* Past this the oldest go, but for those who were answered or joined, whose rates keep them fewer.
 */
#define MAX_STRANGERS 500

/* Gives a stranger's row, which is made if need be. `name` may be NULL. */
int strangers_note(const roster *self, const char *id, const char *name, cubby_value **row,
                   cubby_error *error);

/* Counts a reply in that chat or, with NULL, an invitation that was accepted. */
int strangers_count(const roster *self, const char *id, const char *told_in, cubby_error *error);

/* By their code as it was typed, or by their id. `row` gets NULL if there is none. */
int strangers_find(const roster *self, const char *typed, cubby_value **row, cubby_error *error);

/* The newest first. */
int strangers_list(const roster *self, cubby_value **rows, cubby_error *error);
int strangers_remove(const roster *self, const char *id, cubby_error *error);

/* The start of a name that its owner chose, without what a chat could take for a link, a command or
 * a mention, or a terminal for an order. Null if nothing is left. */
cubby_value *name_plain(const char *name);

#endif
