/* One QQ login, and the parts of its `platform` that have files of their own. */
#ifndef TOOLS_BOT_PLATFORMS_ONEBOT_ACCOUNT_H
#define TOOLS_BOT_PLATFORMS_ONEBOT_ACCOUNT_H

#include "tools/bot/platforms/onebot/link.h"
#include "tools/bot/platforms/onebot/sent.h"
#include "tools/http/client.h"

typedef struct onebot_account {
    onebot_link link;
    onebot_sent sent;
    http_client http;

    /* The listener's own. */
    cubby_value *robots; /* The numbers of QQ's official bots, as ranges. */
    bool offline;
} onebot_account;

int onebot_send(void *user, const platform_reply *reply, platform_receipt *receipt, cubby_wait wait,
                cubby_error *error);
void onebot_show_typing(void *user, const chat_name *chat, bool typing, cubby_wait wait);

int onebot_look_up(void *user, const chat_name *chat, const char *id, cubby_value **message,
                   cubby_wait wait, cubby_error *error);
int onebot_fetch(void *user, const cubby_value *remote, platform_sink *sink, void *sink_user,
                 cubby_wait wait, cubby_error *error);

/* Gives {messages}, oldest first: the chat's last, or those from the message `from`. */
int onebot_history(onebot_account *self, const chat_name *chat, const char *from, int64_t count,
                   cubby_wait wait, cubby_value **history, cubby_error *error);

#endif
