/* A group's recent messages: what was said to the bot, what was not, and the ids of its own. It is
 * bounded in count, bytes and age, and nothing here is synced. Any thread; calls block.
 *
 * A message has one row for each of its files, or one if it has none. A row is {seq, id, at_ms,
 * state, sender, sender_name, album, reply_to, text, file}; only a message's first row has its
 * text, and `file` is an attachment or null. */
#ifndef TOOLS_HOST_STORE_TALK_H
#define TOOLS_HOST_STORE_TALK_H

#include "system/database.h"

#define TALK_UNSEEN "unseen"       /* Overheard, and no turn has been shown it. */
#define TALK_SEEN "seen"           /* Overheard. */
#define TALK_ATTACHED "attached"   /* An overheard file that came with its sender's question. */
#define TALK_ADDRESSED "addressed" /* It is in the inbox too. */
#define TALK_OWN "own"             /* The bot's. It has only an id. */

/* The start of a text, as much as is kept of one, with a mark if that is not all. */
cubby_value *talk_cut(cubby_text text, size_t max_bytes);
#define TALK_MAX_TEXT_BYTES 4000

/* Stores {id, sender, sender_name, sent_at_ms, album, reply_to, text, attachments}, in place of any
 * message of that id, and gives the `seq` of its first row. Call it in a transaction. */
int talk_add(database *database, const cubby_value *address, const char *state,
             const cubby_value *message, int64_t *seq, cubby_error *error);

/* Gives a message the `text` of {sender, text}, if it is that sender's. NULL deletes it, unless it
 * is the bot's. */
int talk_change(database *database, const cubby_value *address, const char *id,
                const cubby_value *words, cubby_error *error);

/* Gives a state to each of the rows. */
int talk_set_state(database *database, const cubby_value *rows, const char *state,
                   cubby_error *error);

/* Each of these gives an array of rows, which is empty if they cannot be read. */

/* Of one message, in any thread of the address's group. */
cubby_value *talk_message(database *database, const cubby_value *address, const char *id);

/* A sender's latest rows before `seq`, newest first. */
cubby_value *talk_of_sender(database *database, const cubby_value *address, const char *sender,
                            int64_t seq, int64_t limit);

/* The overheard replies to a message, oldest first, one row for each. */
cubby_value *talk_replies(database *database, const cubby_value *address, const char *id);

/* The unseen rows before `seq`, newest first. */
cubby_value *talk_unseen(database *database, const cubby_value *address, int64_t seq);

/* The overheard files that no turn had attached, newest first. With `all`, every file. */
cubby_value *talk_files(database *database, const cubby_value *address, bool all, int64_t limit);

/* The turn of the message at `seq` has been shown what came before it. */
int talk_set_seen(database *database, const cubby_value *address, int64_t seq, cubby_error *error);

/* A message as talk_add() takes it, from its rows. NULL if there are none. */
cubby_value *talk_join(const cubby_value *rows);

#endif
