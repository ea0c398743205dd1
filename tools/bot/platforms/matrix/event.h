/* Reading what others have put in a room. Pure, and safe on any input. */
#ifndef TOOLS_BOT_PLATFORMS_MATRIX_EVENT_H
#define TOOLS_BOT_PLATFORMS_MATRIX_EVENT_H

#include <cubby/value.h>

/* In the content of all that a Cubby bot sends. Its value is the reply's key. */
#define MATRIX_KEY_FIELD "cubby.key"

/* Parses JSON whose events are `event_depth` containers deep, counting their own. A part of an
 * event that is absurdly deep or long is first emptied in `json`, so that it spoils only that
 * event. */
int matrix_json_parse(cubby_buffer *json, int event_depth, cubby_value **value, cubby_error *error);

/* NULL unless the event is a message, and no edit. Else {id, sender, sender_name, text, pieces,
 * attachments, thread, reply_to, addressed, from_bot}, with the text of its last edit if the event
 * has that. `members` is as in rooms.h. */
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
