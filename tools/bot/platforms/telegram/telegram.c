/* A login, its check, and the platform's table. */
#include "tools/bot/platforms/telegram/telegram.h"

#include "tools/bot/platforms/telegram/api.h"

#include <inttypes.h>
#include <string.h>

#define DIGITS "0123456789"
#define SECRET DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-"

/* The token becomes part of a path, so it may hold nothing else. */
static int open_login(const platform_login *login, void **opened, cubby_error *error) {
    cubby_text token = cubby_text_of(login->token);
    size_t digits = strspn(token.data, DIGITS);
    size_t secret = token.data[digits] == ':' ? strspn(token.data + digits + 1, SECRET) : 0;
    if (digits == 0 || digits > 18 || secret == 0 || secret > 100 ||
        digits + 1 + secret != token.size) {
        return cubby_fail(error, CUBBY_INVALID,
                          "a Telegram token is a number, a colon and about 35 letters and digits, "
                          "as @BotFather gives it%s",
                          cubby_text_starts_with(token, "bot") ? ". Leave out the word \"bot\""
                                                               : "");
    }
    telegram *self = malloc(sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    *self = (telegram){.url = login->url,
                       .bot_id = strtoll(token.data, NULL, 10),
                       .lock = PTHREAD_MUTEX_INITIALIZER};
    memcpy(self->token, token.data, token.size);
    *opened = self;
    return 0;
}

static void close_login(void *user) {
    telegram *self = user;
    http_client_clear(&self->client);
    free(self);
}

static cubby_value *notes_on(const cubby_value *me) {
    if (!cubby_get_bool(me, "can_join_groups", true)) {
        return CUBBY_ARRAY_OF(cubby_string("The bot cannot be added to groups. To allow that, send "
                                           "/setjoingroups to @BotFather."));
    }
    if (!cubby_get_bool(me, "can_read_all_group_messages", false)) {
        return CUBBY_ARRAY_OF(cubby_string(
            "Privacy mode is on, so in a group the bot sees only commands and replies to it, and "
            "may miss mentions and files. Make the bot an admin of the group. Or send /setprivacy "
            "to @BotFather, choose Disable, and add the bot to the group again."));
    }
    return cubby_array();
}

/* A webhook's URL is not shown, since it often holds a token. */
static int check(void *user, cubby_value **report, cubby_wait wait, cubby_error *error) {
    telegram *self = user;
    AUTO_CALL telegram_call me = {"getMe"}, webhook = {"getWebhookInfo"};
    CUBBY_TRY(telegram_ask(self, &me, wait, error));
    CUBBY_TRY(telegram_ask(self, &webhook, wait, error));
    if (cubby_get_text(webhook.result, "url").size > 0) {
        return cubby_fail(error, CUBBY_BUSY, "%s", TELEGRAM_HAS_WEBHOOK);
    }
    *report = CUBBY_OBJECT_OF(
        {"id", cubby_string_printf("%" PRId64, self->bot_id)},
        {"name", cubby_string_printf("@%s", cubby_get_string(me.result, "username", ""))},
        {"notes", notes_on(me.result)});
    return 0;
}

const platform_type telegram_type = {
    .name = "telegram",
    .title = "Telegram",
    .default_url = "https://api.telegram.org",
    .url_help = "The root of the Bot API. Change it only to use a server or a mirror of your own.",
    .token_help = "In Telegram, send /newbot to @BotFather. It gives you a token: a number, a "
                  "colon and about 35 letters and digits.",
    .id_help = "A person's id is a number, such as 123456789, and not their @username. A group's "
               "id is a negative number.",
    .person_ids = "?(channel:-)+([0-9])",
    .chat_ids = "-+([0-9])",
    .open = open_login,
    .close = close_login,
    .check = check,
    .platform = {.listen = telegram_listen,
                 .fetch = telegram_fetch,
                 .send = telegram_send,
                 .edit = telegram_edit,
                 .remove = telegram_remove,
                 .show_typing = telegram_show_typing,
                 .limits = {.max_text = 4096,
                            .markup = MARKUP_SPANS,
                            .max_file_bytes = (int64_t)50 * 1000 * 1000,
                            .max_fetch_bytes = (int64_t)20 << 20,
                            .edit_interval_ms = 1000,
                            .typing_interval_ms = 4000,
                            .max_spans = 99,
                            .private_rate = {6, 1000},
                            .group_rate = {8, 5000}, /* 20 in a minute. */
                            .account_rate = {30, 34}}},
};
