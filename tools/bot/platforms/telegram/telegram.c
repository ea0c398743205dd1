/* A login, its check, downloads, and the platform's table. */
#include "tools/bot/platforms/telegram/telegram.h"

#include "tools/bot/platforms/telegram/account.h"
#include "tools/http/url.h"

#include <string.h>

#define MAX_URL_BYTES 8192
#define DIGITS "0123456789"
#define SECRET DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-"
#define HAS_WEBHOOK                                                                              \
    "this bot has a webhook, so Telegram sends its messages there. Remove the webhook with the " \
    "Bot API's deleteWebhook, or give Cubby a bot of its own"

static const web_refusal refusals[] = {
    {400, "is not modified", 0},
    {400, "too big", CUBBY_TOO_LARGE},
    {400, "too long", CUBBY_TOO_LARGE},
    {400, "not found", CUBBY_NOT_FOUND},
    {400, "upgraded to a supergroup", CUBBY_UNAVAILABLE},
    {400, "temporarily unavailable", CUBBY_UNAVAILABLE},
    {400, "", CUBBY_INVALID},
    {401, "", CUBBY_DENIED,
     "Telegram does not know this token (401 Unauthorized). It is mistyped, or was revoked. "
     "Send /token to @BotFather to see the right one"},
    {403, "", CUBBY_NOT_FOUND},
    {409, "ebhook", CUBBY_BUSY, HAS_WEBHOOK},
    {409, "", CUBBY_BUSY,
     "another program is polling with the same token (409 Conflict). Stop it, or give each "
     "program a bot of its own"},
    {413, "", CUBBY_TOO_LARGE},
    {429, "", CUBBY_BUSY},
    {0},
};

static const web_dialect dialect = {.peer = "Telegram",
                                    .stranger = "is not one of Telegram's Bot API",
                                    .ok_key = "ok",
                                    .words_key = "description",
                                    .wait_path = "parameters.retry_after",
                                    .wait_unit_ms = 1000,
                                    .refusals = refusals};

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
    CUBBY_TRY(web_open(&dialect, login, sizeof(telegram), opened, error));
    telegram *self = *opened;
    self->bot_id = strtoll(token.data, NULL, 10);
    self->api.secret = token.data + digits + 1;
    return 0;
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
    CUBBY_AUTO_VALUE cubby_value *me = NULL, *webhook = NULL;
    CUBBY_TRY(web_call_take(user, (web_request){TELEGRAM_CALL("getMe")}, &me, wait, error));
    CUBBY_TRY(
        web_call_take(user, (web_request){TELEGRAM_CALL("getWebhookInfo")}, &webhook, wait, error));
    if (cubby_as_text(cubby_get_path(webhook, "result.url")).size > 0) {
        return cubby_fail(error, CUBBY_BUSY, HAS_WEBHOOK);
    }
    const cubby_value *bot = cubby_get(me, "result");
    *report =
        CUBBY_OBJECT_OF({"id", event_id_of(((telegram *)user)->bot_id)},
                        {"name", cubby_string_printf("@%s", cubby_get_string(bot, "username", ""))},
                        {"notes", notes_on(bot)});
    return 0;
}

static int fetch(void *user, const cubby_value *remote, platform_sink *sink, void *sink_user,
                 cubby_wait wait, cubby_error *error) {
    web_request request = {TELEGRAM_CALL("getFile"),
                           CUBBY_OBJECT_OF({"file_id", cubby_value_ref(remote)}),
                           .repeatable = true};
    CUBBY_AUTO_VALUE cubby_value *file = NULL, *root = web_url(user, "/file/bot*", NULL);
    CUBBY_TRY(web_call_take(user, request, &file, wait, error));
    const char *path = cubby_as_string(cubby_get_path(file, "result.file_path"), "");
    if (!*path || *path == '/' || strstr(path, "..")) {
        return cubby_fail(error, CUBBY_INVALID,
                          "Telegram gave no path that it can be downloaded from");
    }
    CUBBY_AUTO_BUFFER cubby_buffer url = cubby_buffer_init(MAX_URL_BYTES);
    cubby_buffer_append_text(&url, cubby_as_text(root));
    for (cubby_text part; *path; path += part.size + (path[part.size] == '/')) {
        part = (cubby_text){path, strcspn(path, "/")};
        cubby_buffer_append_string(&url, "/");
        http_url_escape(&url, part);
    }
    CUBBY_TRY(cubby_buffer_check(&url, "its address", error));
    return web_download(user, url.data, sink, sink_user, wait, error);
}

/* One who writes as a channel has no number, and is no member. */
static bool has_left(void *user, const chat_name *group, const char *person, cubby_wait wait) {
    int64_t number = strtoll(person, NULL, 10);
    if (number <= 0) {
        return false;
    }
    web_request request = {TELEGRAM_CALL("getChatMember"),
                           CUBBY_OBJECT_OF({"chat_id", cubby_int(strtoll(group->id, NULL, 10))},
                                           {"user_id", cubby_int(number)}),
                           .repeatable = true};
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    cubby_error error;
    if (web_call_take(user, request, &reply, wait, &error) < 0) {
        return false;
    }
    const cubby_value *member = cubby_get(reply, "result");
    return event_has(member, "status", "left") || event_has(member, "status", "kicked") ||
           !cubby_get_bool(member, "is_member", true);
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
    .close = web_close,
    .check = check,
    .platform = {.listen = telegram_listen,
                 .has_left = has_left,
                 .fetch = fetch,
                 .send = telegram_send,
                 .edit = telegram_send,
                 .remove = telegram_remove,
                 .show_typing = telegram_show_typing,
                 .limits = {.max_text = 4096,
                            .markup = MARKUP_SPANS,
                            .max_file_bytes = (int64_t)50 * 1000 * 1000,
                            .max_fetch_bytes = (int64_t)20 << 20,
                            .max_picture_bytes = (int64_t)10 << 20,
                            .shrinks_pictures = true,
                            .edit_interval_ms = 1000,
                            .typing_interval_ms = 4000,
                            .max_spans = 99,
                            .private_rate = {6, 1000},
                            .group_rate = {8, 5000}, /* 20 in a minute. */
                            .account_rate = {30, 34}}},
};
