/* Reading an update of the Bot API. Pure. */
#ifndef TOOLS_BOT_PLATFORMS_TELEGRAM_UPDATE_H
#define TOOLS_BOT_PLATFORMS_TELEGRAM_UPDATE_H

#include "tools/host/message.h"

/* A button's data is one of these and its question's key. */
#define TELEGRAM_YES "yes:"
#define TELEGRAM_NO "no:"

typedef struct telegram_bot {
    int64_t id;
    const char *username;
} telegram_bot;

/* Gives NULL for an update that says nothing to the bot. Else it is {chat, moved_to} for a group
 * that has a new id, or the members of a host_message, with `chat`, `thread` and `group`. */
cubby_value *telegram_read_update(const telegram_bot *bot, const cubby_value *update);

/* It points into `read`. */
host_message telegram_message_view(const char *account, const cubby_value *read);

/* A message's number starts again for another bot, and for a group with a new id. So its id for the
 * host holds all three. The second gives the number back, or 0 if it is not this bot's and chat's.
 */
cubby_value *telegram_message_id(int64_t bot_id, const cubby_value *message);
int64_t telegram_message_number(int64_t bot_id, const char *chat, const char *id);

/* text.c: {text, pieces, for_us, for_other}. The last two say whether it names this bot, and
 * whether it is a command for another. `pieces` is there only if somebody else is mentioned. */
cubby_value *telegram_read_text(const telegram_bot *bot, const cubby_value *message);

#endif
