/* One QQ login, and the parts of its `platform` that have files of their own. */
#ifndef TOOLS_BOT_PLATFORMS_ONEBOT_ACCOUNT_H
#define TOOLS_BOT_PLATFORMS_ONEBOT_ACCOUNT_H

#include "tools/bot/network/link.h"
#include "tools/bot/network/recent.h"
#include "tools/bot/platforms/onebot/frames.h"

#define ONEBOT_CALL_MS 30000

typedef struct onebot_account {
    web_api api;
    json_link link;

    /* Each chat's last send, {key, id}, with the id 0 if NapCat said that it failed. QQ's history
     * holds no key of ours, so only this tells a reply from an earlier one with the same words. */
    recent sent;

    /* The listener's own. */
    recent heard;        /* The host's id for each of NapCat's, by which a recall names it. */
    cubby_value *robots; /* The numbers of QQ's official bots, as ranges. */
    bool offline;
} onebot_account;

/* Blocks, so it is not for the listener. Gives the answer's `data` if that is wanted, also with a
 * failure, and then fails as onebot_result(). So `data` stays NULL only if NapCat said nothing. */
int onebot_call_take(onebot_account *self, const char *action, cubby_value *params,
                     int64_t limit_ms, cubby_wait wait, cubby_value **data, cubby_error *error);

/* Does not block. The answer comes to the listener, with the action's name as its `echo`. `params`
 * may be NULL. */
void onebot_post_take(onebot_account *self, const char *action, cubby_value *params);

int onebot_send(void *user, const platform_reply *reply, platform_receipt *receipt, cubby_wait wait,
                cubby_error *error);
void onebot_show_typing(void *user, const chat_name *chat, bool typing, cubby_wait wait);

int onebot_look_up(void *user, const chat_name *chat, const char *id, cubby_value **message,
                   cubby_wait wait, cubby_error *error);
bool onebot_has_left(void *user, const chat_name *group, const char *person, cubby_wait wait);
int onebot_fetch(void *user, const cubby_value *remote, platform_sink *sink, void *sink_user,
                 cubby_wait wait, cubby_error *error);

/* Gives {messages}, oldest first: the chat's last, or those from the message `from`. */
int onebot_history(onebot_account *self, const chat_name *chat, const char *from, int64_t count,
                   cubby_wait wait, cubby_value **history, cubby_error *error);

#endif
