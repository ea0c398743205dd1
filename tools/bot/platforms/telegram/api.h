/* One bot's calls to the Bot API, and what this folder's files share. Any thread; calls block. */
#ifndef TOOLS_BOT_PLATFORMS_TELEGRAM_API_H
#define TOOLS_BOT_PLATFORMS_TELEGRAM_API_H

#include "tools/host/host.h"
#include "tools/http/client.h"

#define TELEGRAM_SILENCE_MS 60000
#define TELEGRAM_HAS_WEBHOOK                                                                     \
    "this bot has a webhook, so Telegram sends its messages there. Remove the webhook with the " \
    "Bot API's deleteWebhook, or give Cubby a bot of its own"

typedef struct telegram {
    const char *url;
    char token[128];
    int64_t bot_id; /* The token begins with it. */

    http_client client;
    host *_Atomic host; /* From the first `listen` on. */

    /* The keys of the last images that were shown as pictures, and may still wait as files. */
    pthread_mutex_t lock;
    char pictured[64][REPLY_KEY_SIZE];
    size_t pictured_count;
} telegram;

/* Only `method` is required. Clear it after a failure too. */
typedef struct telegram_call {
    const char *method;
    cubby_value *fields;   /* Owned. */
    const http_file *file; /* Sent with those fields. */
    int64_t silence_ms;    /* Else TELEGRAM_SILENCE_MS. */
    bool adds_message;     /* So it must not be sent twice unasked. */

    /* What came. The last two point into `answer`. */
    http_reply reply;
    cubby_value *answer;
    const cubby_value *result, *parameters;
    int64_t retry_after_ms;
} telegram_call;

#define AUTO_CALL CUBBY_CLEANUP(telegram_call_clear)
void telegram_call_clear(telegram_call *call);

/* Fails with the code that platform.h asks for, and with a message that holds no token. */
int telegram_ask(telegram *self, telegram_call *call, cubby_wait wait, cubby_error *error);

/* The platform's functions, from listen.c, send.c and api.c. */
int telegram_listen(void *user, platform_listener *listener, cubby_wait wait, cubby_error *error);
int telegram_send(void *user, const platform_reply *reply, platform_receipt *receipt,
                  cubby_wait wait, cubby_error *error);
int telegram_edit(void *user, const platform_reply *reply, platform_receipt *receipt,
                  cubby_wait wait, cubby_error *error);
int telegram_remove(void *user, const platform_reply *reply, platform_receipt *receipt,
                    cubby_wait wait, cubby_error *error);
void telegram_show_typing(void *user, const chat_name *chat, bool typing, cubby_wait wait);
int telegram_fetch(void *user, const cubby_value *remote, platform_sink *sink, void *sink_user,
                   cubby_wait wait, cubby_error *error);

#endif
