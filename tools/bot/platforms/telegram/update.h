/* Reading an update of the Bot API. Pure. */
#ifndef TOOLS_BOT_PLATFORMS_TELEGRAM_UPDATE_H
#define TOOLS_BOT_PLATFORMS_TELEGRAM_UPDATE_H

#include "tools/bot/network/events.h"
#include "tools/bot/network/incoming.h"

typedef struct telegram_bot {
    int64_t id;
    const char *username;
} telegram_bot;

/* As incoming.h has it. NULL for an update that says nothing to the bot. */
cubby_value *telegram_read_update(const telegram_bot *bot, const cubby_value *update);

/* The same for the start of an update that cannot be read whole. Its message is `unreadable`. */
cubby_value *telegram_read_absurd(const telegram_bot *bot, const cubby_value *update);

/* A message's number starts again for another bot, and for a group with a new id. So its id for the
 * host holds all three, or is NULL without a number. The second gives the number back, or 0 if it
 * is not this bot's and chat's.
 */
cubby_value *telegram_message_id(int64_t bot_id, const cubby_value *message);
int64_t telegram_message_number(int64_t bot_id, const char *chat, const char *id);

/* text.c: {text, pieces, addressed}. `for_other` is there too if it is another bot's command. */
cubby_value *telegram_read_text(const telegram_bot *bot, const cubby_value *message);

#endif
