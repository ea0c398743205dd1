/* The login, its check, and what is read only on demand: earlier messages and files. */
#include "tools/bot/platforms/matrix/matrix.h"

#include "tools/bot/platforms/matrix/account.h"
#include "tools/http/url.h"

#include <cubby/encoding.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

static const web_refusal refusals[] = {
    {429, "", CUBBY_BUSY},
    {413, "", CUBBY_TOO_LARGE},
    {401, "M_UNKNOWN_TOKEN", CUBBY_DENIED,
     MATRIX_PEER " does not take the access token (M_UNKNOWN_TOKEN): it is mistyped, has expired, "
                 "or its session was logged out. Log the bot in again for a token that lasts"},
    {403, "M_FORBIDDEN", CUBBY_NOT_FOUND},
    {404, "M_NOT_FOUND", CUBBY_NOT_FOUND},
    {400, "", CUBBY_INVALID},
    {0},
};

static const web_dialect dialect = {.peer = MATRIX_PEER,
                                    .stranger = "is no Matrix reply",
                                    .code_key = "errcode",
                                    .words_key = "error",
                                    .wait_path = "retry_after_ms",
                                    .wait_unit_ms = 1,
                                    .refusals = refusals};

static int open_login(const platform_login *login, void **opened, cubby_error *error) {
    http_url url;
    if (!http_url_parse(login->url, &url)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "a homeserver's url looks like https://matrix.example.org");
    }
    for (const char *at = login->token; *at; at++) {
        if (*at <= ' ' || *at > '~') {
            return cubby_fail(error, CUBBY_INVALID,
                              "a Matrix access token is one word of ASCII, such as syt_...");
        }
    }
    CUBBY_TRY(web_open(&dialect, login, sizeof(matrix), opened, error));
    matrix *self = *opened;
    self->api.headers =
        CUBBY_ARRAY_OF(cubby_string_printf("Authorization: Bearer %s", login->token));
    self->opened_at_ms = cubby_epoch_ms();
    self->rooms = cubby_object();
    self->titles = cubby_object();
    return 0;
}

static void close_login(void *user) {
    matrix *self = user;
    cubby_value_free(self->bot_id);
    cubby_value_free(self->rooms);
    cubby_value_free(self->titles);
    web_close(self);
}

static const char *known_id(matrix *self, const cubby_value *learnt) {
    CUBBY_LOCK(&self->lock);
    if (!self->bot_id && cubby_as_string(learnt, "")[0] == '@') {
        self->bot_id = cubby_value_ref(learnt);
    }
    return cubby_as_string(self->bot_id, NULL);
}

int matrix_identify(matrix *self, const char **bot_id, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *who = NULL;
    web_request request = {"GET", MATRIX_V3 "/account/whoami"};
    CUBBY_TRY(known_id(self, NULL) ? 0 : web_call_take(&self->api, request, &who, wait, error));
    *bot_id = known_id(self, cubby_get(who, "user_id"));
    return *bot_id ? 0 : cubby_fail(error, CUBBY_REMOTE, MATRIX_PEER " did not name the bot");
}

int matrix_read_upload_limit(matrix *self, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *config = NULL;
    web_request request = {"GET", "/_matrix/client/v1/media/config"};
    CUBBY_TRY(web_call_take(&self->api, request, &config, wait, error));
    self->max_upload_bytes = MAX(0, cubby_get_int(config, "m.upload.size", 0));
    return 0;
}

/* Without the token, since the address may be anybody's. `page` stays NULL unless it is JSON. */
static int get_public(matrix *self, const char *path, cubby_value **page, cubby_value **moved_to,
                      cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *url = web_url(&self->api, path, NULL);
    http_request request = {MATRIX_PEER, cubby_as_text(url).data, 1 << 20, wait,
                            .silence_ms = 30000};
    AUTO_HTTP_REPLY http_reply reply = {0};
    int code = http_send(&self->api.http, &request, &reply, error);
    if (code == 0 && reply.status == 200) {
        cubby_json_parse(cubby_buffer_text(&reply.body), page, NULL);
    }
    cubby_text location = cubby_text_of(reply.location);
    if (moved_to && cubby_text_ends_with(location, path)) {
        *moved_to = cubby_string_text((cubby_text){location.data, location.size - strlen(path)});
    }
    return code == CUBBY_TOO_LARGE ? 0 : code;
}

/* The name in a user's id is often only a web site, which says where the homeserver is. */
static int check_homeserver(matrix *self, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *versions = NULL;
    CUBBY_AUTO_VALUE cubby_value *moved_to = NULL;
    CUBBY_TRY(get_public(self, "/_matrix/client/versions", &versions, &moved_to, wait, error));
    if (cubby_get(versions, "versions")) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *known = NULL;
    get_public(self, "/.well-known/matrix/client", &known, NULL, wait, error);
    const char *other = cubby_get_string(cubby_get(known, "m.homeserver"), "base_url", NULL);
    const char *source = other ? "Its /.well-known/matrix/client points" : "It redirects";
    http_url url;
    other = other ?: cubby_as_string(moved_to, "");
    if (http_url_parse(other, &url)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "that url is not a Matrix homeserver. %s to %.300s, so use that", source,
                          other);
    }
    return cubby_fail(error, CUBBY_INVALID,
                      "that url is not a Matrix homeserver, or the homeserver is down: it has no "
                      "/_matrix/client/versions. %s",
                      matrix_type.url_help);
}

static int check(void *user, cubby_value **report, cubby_wait wait, cubby_error *error) {
    const char *bot_id;
    CUBBY_TRY(check_homeserver(user, wait, error));
    CUBBY_TRY(matrix_identify(user, &bot_id, wait, error));
    CUBBY_AUTO_VALUE cubby_value *profile = NULL;
    web_call_take(user, (web_request){"GET", MATRIX_V3 "/profile/%", {bot_id}}, &profile, wait,
                  error);
    cubby_value *notes = cubby_array();
    if (matrix_read_upload_limit(user, wait, error) < 0) {
        cubby_array_push_take(
            notes, cubby_string("The homeserver has no authenticated media (Matrix 1.11), so the "
                                "bot cannot fetch files. Upgrade the homeserver."));
    }
    *report = CUBBY_OBJECT_OF(
        {"id", cubby_string(bot_id)},
        {"name", cubby_string(cubby_get_string(profile, "displayname", bot_id))}, {"notes", notes});
    return 0;
}

static int look_up(void *user, const chat_name *chat, const char *id, cubby_value **message,
                   cubby_wait wait, cubby_error *error) {
    const char *bot_id;
    CUBBY_AUTO_VALUE cubby_value *event = NULL;
    CUBBY_AUTO_VALUE cubby_value *members = NULL;
    CUBBY_TRY(matrix_identify(user, &bot_id, wait, error));
    CUBBY_TRY(matrix_get_event(user, chat->id, id, &event, wait, error));
    CUBBY_TRY(matrix_members(user, chat->id, NULL, &members, wait, error));
    *message = matrix_message_read(event, members, bot_id);
    return *message ? 0 : cubby_fail(error, CUBBY_NOT_FOUND, "it was deleted, or is no message");
}

static bool has_left(void *user, const chat_name *group, const char *person, cubby_wait wait) {
    CUBBY_AUTO_VALUE cubby_value *members = NULL;
    cubby_error error;
    return matrix_members(user, group->id, NULL, &members, wait, &error) == 0 &&
           cubby_get(members, person) && !cubby_get_string(members, person, NULL);
}

/* A file is mxc://SERVER/ID, and is always asked of our own homeserver. */
static int fetch(void *user, const cubby_value *remote, platform_sink *sink, void *sink_user,
                 cubby_wait wait, cubby_error *error) {
    char server[256], id[256];
    int end = 0;
    const char *uri = cubby_as_string(remote, "");
    if (sscanf(uri, "mxc://%255[^/]/%255[A-Za-z0-9_=-]%n", server, id, &end) != 2 || uri[end] ||
        server[0] == '.') {
        return cubby_fail(error, CUBBY_INVALID, "its address is not of the form mxc://SERVER/ID");
    }
    CUBBY_AUTO_VALUE cubby_value *url =
        web_url(user, "/_matrix/client/v1/media/download/%/%", (const char *[]){server, id});
    return web_download(user, cubby_as_string(url, ""), sink, sink_user, wait, error);
}

static int64_t max_upload_bytes(void *user) {
    return ((matrix *)user)->max_upload_bytes;
}

const platform_type matrix_type = {
    .name = "matrix",
    .title = "Matrix",
    .url_help = "The homeserver's address looks like https://matrix.example.org. Element shows it "
                "under Settings, Help & About.",
    .token_help =
        "Give the bot an account of its own, and log it in to get an access token that lasts:\n"
        "  curl HOMESERVER/_matrix/client/v3/login -d '{\"type\": \"m.login.password\", "
        "\"identifier\": "
        "{\"type\": \"m.id.user\", \"user\": \"NAME\"}, \"password\": \"PASSWORD\"}'\nA token that "
        "is copied from Element expires, or ends when you log out there.",
    .id_help = "A person is @name:example.org. A room's id starts with \"!\", and Element shows it "
               "under Room settings, Advanced.",
    .person_ids = "@+([!: ]):+([! ,])",
    .chat_ids = "!+([! ,])",
    .open = open_login,
    .close = close_login,
    .check = check,
    .platform = {.listen = matrix_listen,
                 .look_up = look_up,
                 .has_left = has_left,
                 .fetch = fetch,
                 .send = matrix_send,
                 .edit = matrix_send,
                 .remove = matrix_remove,
                 .show_typing = matrix_show_typing,
                 .max_file_bytes = max_upload_bytes,
                 .limits = {.max_text = 58000, /* An event has 65,536 bytes, with its signatures. */
                            .counts_bytes = true,
                            .markup = MARKUP_HTML,
                            .shares_rate = true,
                            .edit_interval_ms = 1500,
                            .typing_interval_ms = 20000,
                            .account_rate = {10, 5000}}},
};
