/* One bot's login, and what this folder's files share. Any thread; calls block. */
#ifndef TOOLS_BOT_PLATFORMS_TELEGRAM_ACCOUNT_H
#define TOOLS_BOT_PLATFORMS_TELEGRAM_ACCOUNT_H

#include "tools/bot/network/web.h"
#include "tools/bot/platforms/telegram/update.h"

/* The start of a web_request. */
#define TELEGRAM_CALL(name) \
    NULL, "/bot*/%", {      \
        name                \
    }

typedef struct telegram {
    web_api api;
    int64_t bot_id;     /* The token begins with it. */
    host *_Atomic host; /* From the first `listen` on. */
} telegram;

/* The platform's functions, from listen.c and send.c. `send` is `edit` too. */
int telegram_listen(void *user, platform_listener *listener, cubby_wait wait, cubby_error *error);
int telegram_send(void *user, const platform_reply *reply, platform_receipt *receipt,
                  cubby_wait wait, cubby_error *error);
int telegram_remove(void *user, const platform_reply *reply, platform_receipt *receipt,
                    cubby_wait wait, cubby_error *error);
void telegram_show_typing(void *user, const chat_name *chat, bool typing, cubby_wait wait);

#endif
