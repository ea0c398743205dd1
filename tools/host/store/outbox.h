/* The replies that have not been sent yet, in each chat's order. Any thread; calls block.
 *
 * A reply is {id, kind, run_id, asker, reply_to} with `text`, or with a spooled file's members. A
 * file that has a `folder` is delivery.h's to deliver, and the rest are for a platform to send. A
 * row has those, its address, and {seq, made_at_ms, tries, retry_at_ms, replaces}.
 *
 * A text may have `markup`, as JSON; or `max_text`, if it is still to be cut. A file with `text`
 * has that as its content. A row of the kind "draft" is not to be sent: it stands for a message
 * that must be removed, unless an answer takes its place. */
#ifndef TOOLS_HOST_STORE_OUTBOX_H
#define TOOLS_HOST_STORE_OUTBOX_H

#include "system/database.h"

/* Takes an array of replies. Call it in a transaction, which says whether it is synced. */
int outbox_add(database *database, const cubby_value *address, const cubby_value *replies,
               cubby_error *error);

/* The holder's first row after `after_seq` for the chat's platform. `row` gets NULL if none. */
int outbox_next(database *database, const cubby_value *address, int64_t after_seq,
                cubby_value **row, cubby_error *error);

/* The same for a draft, other than the one with `live_id`. */
int outbox_stale_draft(database *database, const cubby_value *address, const char *live_id,
                       cubby_value **row, cubby_error *error);

/* The rest sync nothing: at worst a power cut has a reply sent again, under the same key. */

/* Removes the rows that outbox_next() gives, up to this one. */
int outbox_remove_through(database *database, const cubby_value *address, int64_t seq,
                          cubby_error *error);

/* Stores a draft's `replaces` and `tries`, or removes its row. */
int outbox_update_draft(database *database, const cubby_value *draft, bool is_gone,
                        cubby_error *error);

/* Stores what a try has changed in a row. */
int outbox_update(database *database, const cubby_value *row, cubby_error *error);

/* Makes a dead holder's rows in the chat the address's own, as tried. Its questions are dropped,
 * since nothing waits for their answers. */
int outbox_adopt(database *database, const cubby_value *address, const char *dead_holder,
                 cubby_error *error);

int outbox_count(database *database, const cubby_value *address, int64_t *count,
                 cubby_error *error);

#endif
