/* The messages that the host has been given. One is waiting, then running, then done. Of a done one
 * only the platform's id is kept, for a week, so that it is known if it comes again.
 *
 * A message is {seq, id, sender, sender_name, text, pieces, attachments, album, reply_to, quoted,
 * is_command, talk_seq}. A woken turn's also has {wake, wake_id, depth, summary}, and is known by
 * `wake_id`. Make changes in a transaction, which says whether they are synced. Any thread; calls
 * block. */
#ifndef TOOLS_HOST_STORE_INBOX_H
#define TOOLS_HOST_STORE_INBOX_H

#include "system/database.h"

static inline bool message_is_woken(const cubby_value *message) {
    return cubby_get(message, "wake") != NULL;
}

/* Stores it as waiting, and sets its `seq`. CUBBY_EXISTS if the chat has had its id. */
int inbox_add(database *database, const cubby_value *address, cubby_value *message,
              cubby_error *error);

/* Each takes an array of messages. */
int inbox_start(database *database, const cubby_value *messages, cubby_error *error);
int inbox_close(database *database, const cubby_value *messages, cubby_error *error);

/* Stores a waiting message's new content. */
int inbox_rewrite(database *database, const cubby_value *message, cubby_error *error);

/* The holder's messages in the chat that are not done, in order, each with `is_running`. */
int inbox_open_messages(database *database, const char *launcher, const char *holder,
                        cubby_value **messages, cubby_error *error);

/* Makes those of a dead holder the address's own. */
int inbox_adopt(database *database, const cubby_value *address, const char *dead_holder,
                cubby_error *error);

/* Notes that a chat is told why its message cannot be read. `told` says whether it was given these
 * same words within the last hour, with no message since that could be read. */
int inbox_note_unreadable(database *database, const char *launcher, const char *words, bool *told,
                          cubby_error *error);
int inbox_note_readable(database *database, const char *launcher, cubby_error *error);

/* Where an account's platform is to go on from. `cursor` gets null if none was ever stored. */
int inbox_cursor(database *database, const char *account, cubby_value **cursor, cubby_error *error);
int inbox_set_cursor(database *database, const char *account, const char *cursor,
                     cubby_error *error);

#endif
