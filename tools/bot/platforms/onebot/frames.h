/* Reading what NapCat sends. Pure: any value may be given, and nobody is called. */
#ifndef TOOLS_BOT_PLATFORMS_ONEBOT_FRAMES_H
#define TOOLS_BOT_PLATFORMS_ONEBOT_FRAMES_H

#include "tools/bot/network/events.h"
#include "tools/bot/network/incoming.h"
#include "tools/bot/network/web.h"

/* A group and a person may have the same number, so a group's chat id starts with this. */
#define ONEBOT_GROUP_PREFIX "group-"

#define ONEBOT_BAD_TOKEN 1403
#define ONEBOT_REFUSES_TOKEN                                                                     \
    "NapCat refused the token. Copy it from the WebSocket server in NapCat's network settings: " \
    "the WebUI's token is another one"

/* OneBot writes a number as one or as text. 0 if it is neither. */
int64_t onebot_number(const cubby_value *value);

/* A chat's id, and back: the member of a call's `params` that names it. */
cubby_value *onebot_chat_id(bool group, int64_t number);
cubby_member onebot_chat_member(const chat_name *chat);

/* Reads a message's segments, or its string of CQ codes, as {text, pieces, attachments, reply_to,
 * addressed}. Of these, `pieces` and `reply_to` may be absent. An attachment's `remote` is
 * {type, message, group, file, file_id, url}. */
cubby_value *onebot_content_read(const cubby_value *message, int64_t bot);

/* Reads an event, or a message from the history: all that incoming.h asks for.
 * NULL if it is no message, or its sender has no name of their own. */
cubby_value *onebot_message_read(const cubby_value *message, int64_t bot);

/* Whether the answer to get_robot_uin_range covers this QQ number. */
bool onebot_is_robot(const cubby_value *ranges, int64_t number);

extern const web_dialect onebot_dialect;

/* How a call went, by its answer. `token` is kept out of the message.
 *   CUBBY_INVALID, CUBBY_NOT_FOUND   NapCat or QQ will never do it
 *   CUBBY_DENIED                     NapCat refuses the token
 *   CUBBY_UNAVAILABLE                it was not done, since QQ is offline
 *   CUBBY_TIMED_OUT, CUBBY_REMOTE    it may or may not have been done */
int onebot_result(const char *action, const cubby_value *answer, const char *token,
                  cubby_error *error);

#endif
