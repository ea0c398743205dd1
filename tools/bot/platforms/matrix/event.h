/* Reading what others have put in a room. Pure, and safe on any input. */
#ifndef TOOLS_BOT_PLATFORMS_MATRIX_EVENT_H
#define TOOLS_BOT_PLATFORMS_MATRIX_EVENT_H

#include "tools/bot/network/events.h"
#include "tools/bot/network/incoming.h"

/* In the content of all that a Cubby bot sends. Its value is the reply's key. */
#define MATRIX_KEY_FIELD "cubby.key"

/* A message, an edit or a deletion as incoming.h has it, but without its `chat` and `group`. A
 * message has the text of its last edit if the event has that. NULL for any other event. `members`
 * is as in account.h. */
cubby_value *matrix_message_read(const cubby_value *event, const cubby_value *members,
                                 const char *bot_id);

/* Gives {text, pieces, addressed} for a message's `content`, whose words are `body`. A NUL
 * must come at or after their end. */
cubby_value *matrix_mentions_read(const cubby_value *content, cubby_text body,
                                  const cubby_value *members, const char *bot_id);

/* Their name in the room, or else the first part of their id. */
cubby_text matrix_name_of(const cubby_value *members, const char *user_id);

/* The `event_id` of a relation, or NULL. */
const char *matrix_event_id(const cubby_value *relation);

/* The root of the thread that a message's content is in, or NULL. */
const char *matrix_thread_of(const cubby_value *content);

#endif
