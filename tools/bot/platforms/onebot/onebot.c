/* Opening a login, trying it, and listening to its events. */
#include "tools/bot/platforms/onebot/onebot.h"

#include "sdk/net/address.h"
#include "tools/bot/platforms/onebot/account.h"
#include "tools/bot/platforms/onebot/frames.h"

#include <cubby/log.h>
#include <inttypes.h>

#define QUIET_MS 45000 /* NapCat's heartbeat comes every 30 s, unless it is off. */
#define OFFLINE "NapCat is not logged in to QQ. Log in again in its WebUI"

static int open_account(const platform_login *login, void **opened, cubby_error *error) {
    net_address address;
    if (address_parse_url(login->url, &address, NULL) < 0 || address.unix_path) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the url must be like ws://127.0.0.1:3001: a WebSocket server in "
                          "NapCat's network settings, and not its HTTP server or its WebUI");
    }
    onebot_account *self = calloc(1, sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    onebot_link_init(&self->link, login);
    pthread_mutex_init(&self->sent.lock, NULL);
    *opened = self;
    return 0;
}

static void close_account(void *user) {
    onebot_account *self = user;
    onebot_link_clear(&self->link);
    pthread_mutex_destroy(&self->sent.lock);
    cubby_value_free(self->sent.sends);
    cubby_value_free(self->robots);
    http_client_clear(&self->http);
    free(self);
}

static bool has(const cubby_value *frame, const char *key, const char *text) {
    return cubby_text_equals(cubby_get_text(frame, key), text);
}

/* For a reader that wants no event. After a bad token the post may fail, and the read says why. */
static int ask(onebot_link *link, const char *action, cubby_wait wait, cubby_value **answer,
               cubby_error *error) {
    onebot_post_take(link, action, NULL, NULL);
    do {
        cubby_value_clear(answer);
        CUBBY_TRY(onebot_read(link, wait, answer, error));
    } while (!has(*answer, "echo", action));
    return 0;
}

static int describe(onebot_link *link, cubby_value **report, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    CUBBY_AUTO_VALUE cubby_value *notes = cubby_array();
    CUBBY_TRY(ask(link, "get_status", wait, &answer, error));
    if (!cubby_get_bool(cubby_get(answer, "data"), "online", true)) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, OFFLINE);
    }
    CUBBY_TRY(ask(link, "nc_get_packet_status", wait, &answer, error));
    if (cubby_get_int(answer, "retcode", 0) != 0) {
        cubby_array_push_take(notes, cubby_string("NapCat's packetBackend is not running, so the "
                                                  "bot cannot get the files that people send. "
                                                  "NapCat's own log says why."));
    }
    if (!*link->login.token) {
        cubby_array_push_take(notes, cubby_string("Give NapCat's WebSocket server a token. Without "
                                                  "one, whoever reaches it controls the account."));
    }
    CUBBY_TRY(ask(link, "get_login_info", wait, &answer, error));
    CUBBY_TRY(onebot_result("get_login_info", answer, link->login.token, error));
    const cubby_value *login = cubby_get(answer, "data");
    *report = CUBBY_OBJECT_OF(
        {"id", cubby_string_printf("%" PRId64, onebot_number(cubby_get(login, "user_id")))},
        {"name", cubby_string(cubby_get_string(login, "nickname", ""))},
        {"notes", CUBBY_MOVE(notes)});
    return 0;
}

static int check(void *user, cubby_value **report, cubby_wait wait, cubby_error *error) {
    onebot_link *link = &((onebot_account *)user)->link;
    CUBBY_TRY(onebot_connect(link, wait, error));
    int code = describe(link, report, cubby_wait_within(wait, ONEBOT_CALL_MS), error);
    onebot_disconnect(link);
    return code;
}

/* NapCat never gives a message again, so ending the connection over one would only lose more. */
static void on_message(onebot_account *self, const platform_listener *listener,
                       const cubby_value *event) {
    int64_t bot = onebot_number(cubby_get(event, "self_id"));
    int64_t sender = onebot_number(cubby_get(event, "user_id"));
    CUBBY_AUTO_VALUE cubby_value *read = onebot_message_read(event, bot);
    if (!read || sender == bot || onebot_is_robot(self->robots, sender)) {
        return;
    }
    bool addressed = cubby_get_bool(read, "mentioned", false);
    bool group = cubby_get_bool(read, "group", false);
    host_message message = {
        .chat = {listener->account, cubby_get_string(read, "chat", NULL), NULL, group},
        .id = cubby_get_string(read, "id", NULL),
        .sender = cubby_get_string(read, "sender", NULL),
        .sender_name = cubby_get_string(read, "sender_name", NULL),
        .text = cubby_get_text(read, "text"),
        .pieces = cubby_get(read, "pieces"),
        .attachments = cubby_get(read, "attachments"),
        .overheard = group && !addressed,
        .reply_to = cubby_get_string(read, "reply_to", NULL)};
    cubby_error cause;
    /* QQ's grey notes, such as "you are now friends", come as messages with nothing in them. */
    if ((addressed || message.text.size > 0 || cubby_count(message.attachments) > 0) &&
        host_receive(listener->host, &message, &cause) < 0) {
        cubby_log(CUBBY_LOG_ERROR, "a message from %s on %s is lost: %s", message.sender,
                  listener->account, cause.message);
    }
}

/* One that is not accepted stays open in QQ, for a person to decide. */
static void on_request(onebot_account *self, const platform_listener *listener,
                       const cubby_value *event) {
    bool group = has(event, "request_type", "group") && has(event, "sub_type", "invite");
    CUBBY_AUTO_VALUE cubby_value *person =
        cubby_string_printf("%" PRId64, onebot_number(cubby_get(event, "user_id")));
    CUBBY_AUTO_VALUE cubby_value *id =
        onebot_chat_id(group, onebot_number(cubby_get(event, group ? "group_id" : "user_id")));
    chat_name chat = {listener->account, cubby_as_text(id).data, NULL, group};
    if ((group || has(event, "request_type", "friend")) &&
        host_may_join(listener->host, &chat, cubby_as_text(person).data)) {
        onebot_post_take(&self->link, group ? "set_group_add_request" : "set_friend_add_request",
                         CUBBY_OBJECT_OF({"flag", cubby_value_ref(cubby_get(event, "flag"))},
                                         {"sub_type", group ? cubby_string("invite") : NULL},
                                         {"approve", cubby_bool(true)}),
                         NULL);
    }
}

/* The connection is kept while QQ is offline, since what waits there comes as soon as it is back.
 */
static void on_status(onebot_account *self, const platform_listener *listener,
                      const cubby_value *status) {
    bool offline = !cubby_get_bool(status, "online", true);
    if (offline && !self->offline) {
        cubby_log(CUBBY_LOG_WARNING, "%s hears nothing: " OFFLINE, listener->account);
    }
    self->offline = offline;
    (offline ? host_clear_listening : host_set_listening)(listener);
}

/* A file in a group also comes as the notice `group_upload`, which is passed over. */
static void on_frame(onebot_account *self, const platform_listener *listener,
                     const cubby_value *frame) {
    if (has(frame, "post_type", "message")) {
        on_message(self, listener, frame);
    } else if (has(frame, "post_type", "request")) {
        on_request(self, listener, frame);
    } else if (has(frame, "meta_event_type", "heartbeat")) {
        on_status(self, listener, cubby_get(frame, "status"));
    } else if (has(frame, "echo", "get_status")) {
        on_status(self, listener, cubby_get(frame, "data"));
    } else if (has(frame, "echo", "get_robot_uin_range")) {
        cubby_value_free(self->robots);
        self->robots = cubby_value_ref(cubby_get(frame, "data"));
    }
}

/* An upgrade proves nothing, since NapCat looks at the token only after it. A status does. */
static int read_events(onebot_account *self, const platform_listener *listener, cubby_wait wait,
                       cubby_error *error) {
    onebot_post_take(&self->link, "get_robot_uin_range", NULL, NULL);
    for (bool quiet = true;;) {
        if (quiet) {
            onebot_post_take(&self->link, "get_status", NULL, NULL);
        }
        CUBBY_AUTO_VALUE cubby_value *frame = NULL;
        cubby_wait next = cubby_wait_within(wait, quiet ? ONEBOT_CALL_MS : QUIET_MS);
        int code = onebot_read(&self->link, next, &frame, error);
        on_frame(self, listener, frame);
        CUBBY_TRY(cubby_wait_check(wait, "NapCat's events", error));
        if (code == CUBBY_TIMED_OUT && quiet) {
            return cubby_fail(error, CUBBY_TIMED_OUT, "the connection to NapCat has gone silent");
        }
        quiet = code == CUBBY_TIMED_OUT;
        CUBBY_TRY(quiet ? 0 : code);
    }
}

static int listen_for_events(void *user, platform_listener *listener, cubby_wait wait,
                             cubby_error *error) {
    onebot_account *self = user;
    onebot_sent_load(&self->sent, listener);
    CUBBY_TRY(onebot_connect(&self->link, wait, error));
    int code = read_events(self, listener, wait, error);
    onebot_disconnect(&self->link);
    return code;
}

const platform_type onebot_type = {
    .name = "onebot",
    .title = "QQ (OneBot 11)",
    .default_url = "ws://127.0.0.1:3001",
    .token_is_optional = true,
    .url_help = "In NapCat's WebUI, open the network settings, and add and enable a WebSocket "
                "server. Its address is like ws://127.0.0.1:3001.",
    .token_help = "It is the token of that WebSocket server, and not the one for the WebUI.",
    .id_help = "A person is their QQ number, like 10001. A group is its number after \"group-\", "
               "like group-20002.",
    .person_ids = "+([0-9])",
    .chat_ids = "group-+([0-9])",
    .open = open_account,
    .close = close_account,
    .check = check,
    .platform = {.listen = listen_for_events,
                 .look_up = onebot_look_up,
                 .fetch = onebot_fetch,
                 .send = onebot_send,
                 .show_typing = onebot_show_typing,
                 .limits = {.max_text = 3000, .markup = MARKUP_PLAIN, .typing_interval_ms = 3000}},
};
