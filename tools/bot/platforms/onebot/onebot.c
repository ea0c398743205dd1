/* Opening a login, trying it, and listening to its events. */
#include "tools/bot/platforms/onebot/onebot.h"

#include "sdk/net/address.h"
#include "tools/bot/platforms/onebot/account.h"

#include <cubby/log.h>

#define QUIET_MS 45000 /* NapCat's heartbeat comes every 30 s, unless it is off. */
#define MAX_SENT_CHATS 128
#define MAX_HEARD 512 /* QQ lets people recall a message for two minutes. */
#define OFFLINE "NapCat is not logged in to QQ. Log in again in its WebUI"

static int open_account(const platform_login *login, void **opened, cubby_error *error) {
    net_address address;
    if (address_parse_url(login->url, &address, NULL) < 0 || address.unix_path) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the url must be like ws://127.0.0.1:3001: a WebSocket server in "
                          "NapCat's network settings, and not its HTTP server or its WebUI");
    }
    CUBBY_TRY(web_open(&onebot_dialect, login, sizeof(onebot_account), opened, error));
    onebot_account *self = *opened;
    self->link = (json_link){"NapCat", "echo"};
    self->sent.max = MAX_SENT_CHATS;
    self->heard.max = MAX_HEARD;
    return 0;
}

static void close_account(void *user) {
    onebot_account *self = user;
    recent_clear(&self->sent);
    recent_clear(&self->heard);
    cubby_value_free(self->robots);
    web_close(self);
}

static cubby_value *frame_take(const char *action, cubby_value *params) {
    return CUBBY_OBJECT_OF({"action", cubby_string(action)}, {"params", params ?: cubby_object()},
                           {"echo", cubby_string(action)});
}

void onebot_post_take(onebot_account *self, const char *action, cubby_value *params) {
    link_post_take(&self->link, frame_take(action, params), NULL);
}

int onebot_call_take(onebot_account *self, const char *action, cubby_value *params,
                     int64_t limit_ms, cubby_wait wait, cubby_value **data, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    CUBBY_TRY(link_call_take(&self->link, frame_take(action, params),
                             cubby_wait_within(wait, limit_ms), &answer, error));
    if (data) {
        *data = cubby_value_ref(cubby_get(answer, "data"));
    }
    return onebot_result(action, answer, self->api.secret, error);
}

static int connect_link(onebot_account *self, cubby_wait wait, cubby_error *error) {
    cubby_error cause;
    int code = link_connect(&self->link, self->api.login.url, self->api.login.token, wait, &cause);
    if (code == 0 || code == CUBBY_DENIED) {
        return code ? cubby_fail(error, code, ONEBOT_REFUSES_TOKEN) : 0;
    }
    return cubby_fail(error, code,
                      "%s. The url must name a WebSocket server in NapCat's network settings "
                      "(usually port 3001), and not its HTTP server (3000) or its WebUI (6099). "
                      "NapCat opens it only once it is logged in to QQ",
                      cause.message);
}

/* An upgrade proves nothing, since NapCat looks at the token only after it. */
static int check_token(const cubby_value *frame, cubby_error *error) {
    return cubby_get_int(frame, "retcode", 0) == ONEBOT_BAD_TOKEN
               ? cubby_fail(error, CUBBY_DENIED, ONEBOT_REFUSES_TOKEN)
               : 0;
}

/* For a reader that wants no event. After a bad token the post may fail, and the read says why. */
static int ask(onebot_account *self, const char *action, cubby_wait wait, cubby_value **answer,
               cubby_error *error) {
    onebot_post_take(self, action, NULL);
    do {
        CUBBY_TRY(link_read(&self->link, wait, answer, error) ?: check_token(*answer, error));
    } while (!event_has(*answer, "echo", action));
    return 0;
}

static int describe(onebot_account *self, cubby_value **report, cubby_wait wait,
                    cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *answer = NULL, *notes = cubby_array();
    CUBBY_TRY(ask(self, "get_status", wait, &answer, error));
    if (!cubby_get_bool(cubby_get(answer, "data"), "online", true)) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, OFFLINE);
    }
    CUBBY_TRY(ask(self, "nc_get_packet_status", wait, &answer, error));
    if (cubby_get_int(answer, "retcode", 0) != 0) {
        cubby_array_push_take(notes, cubby_string("NapCat's packetBackend is not running, so the "
                                                  "bot cannot get the files that people send. "
                                                  "NapCat's own log says why."));
    }
    if (!*self->api.secret) {
        cubby_array_push_take(notes, cubby_string("Give NapCat's WebSocket server a token. Without "
                                                  "one, whoever reaches it controls the account."));
    }
    CUBBY_TRY(ask(self, "get_login_info", wait, &answer, error));
    CUBBY_TRY(onebot_result("get_login_info", answer, self->api.secret, error));
    const cubby_value *login = cubby_get(answer, "data");
    *report = CUBBY_OBJECT_OF({"id", event_id_of(onebot_number(cubby_get(login, "user_id")))},
                              {"name", cubby_string(cubby_get_string(login, "nickname", ""))},
                              {"notes", CUBBY_MOVE(notes)});
    return 0;
}

static int check(void *user, cubby_value **report, cubby_wait wait, cubby_error *error) {
    onebot_account *self = user;
    CUBBY_TRY(connect_link(self, wait, error));
    int code = describe(self, report, cubby_wait_within(wait, ONEBOT_CALL_MS), error);
    link_disconnect(&self->link);
    return code;
}

/* NapCat never gives an event again, so ending the connection over one would only lose more. */
static void receive(const platform_listener *listener, const cubby_value *heard) {
    cubby_error cause;
    if (incoming_receive(listener, heard, &cause) < 0) {
        cubby_log(CUBBY_LOG_ERROR, "a message in %s on %s is lost: %s",
                  cubby_get_string(heard, "chat", ""), listener->account, cause.message);
    }
}

static void on_message(onebot_account *self, const platform_listener *listener,
                       const cubby_value *event) {
    int64_t bot = onebot_number(cubby_get(event, "self_id"));
    int64_t sender = onebot_number(cubby_get(event, "user_id"));
    CUBBY_AUTO_VALUE cubby_value *heard = onebot_message_read(event, bot);
    CUBBY_AUTO_VALUE cubby_value *hash = event_id_of(onebot_number(cubby_get(event, "message_id")));
    if (heard && sender != bot && !onebot_is_robot(self->robots, sender)) {
        recent_set_take(&self->heard, cubby_as_text(hash).data,
                        cubby_value_ref(cubby_get(heard, "id")));
        receive(listener, heard);
    }
}

static void on_recall(onebot_account *self, const platform_listener *listener,
                      const cubby_value *event, bool group) {
    CUBBY_AUTO_VALUE cubby_value *hash = event_id_of(onebot_number(cubby_get(event, "message_id")));
    int64_t number = onebot_number(cubby_get(event, group ? "group_id" : "user_id"));
    CUBBY_AUTO_VALUE cubby_value *heard =
        CUBBY_OBJECT_OF({"chat", onebot_chat_id(group, number)}, {"group", cubby_bool(group)},
                        {"deletes", recent_get(&self->heard, cubby_as_text(hash).data, NULL)});
    receive(listener, heard);
}

/* One that is not accepted stays open in QQ, for a person to decide. */
static void on_request(onebot_account *self, const platform_listener *listener,
                       const cubby_value *event) {
    bool group =
        event_has(event, "request_type", "group") && event_has(event, "sub_type", "invite");
    CUBBY_AUTO_VALUE cubby_value *person = event_id_of(onebot_number(cubby_get(event, "user_id")));
    CUBBY_AUTO_VALUE cubby_value *id =
        onebot_chat_id(group, onebot_number(cubby_get(event, group ? "group_id" : "user_id")));
    chat_name chat = {listener->account, cubby_as_text(id).data, NULL, group};
    if ((group || event_has(event, "request_type", "friend")) &&
        host_may_join(listener->host, &chat, cubby_as_text(person).data)) {
        onebot_post_take(self, group ? "set_group_add_request" : "set_friend_add_request",
                         CUBBY_OBJECT_OF({"flag", cubby_value_ref(cubby_get(event, "flag"))},
                                         {"sub_type", group ? cubby_string("invite") : NULL},
                                         {"approve", cubby_bool(true)}));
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
    if (event_has(frame, "post_type", "message")) {
        on_message(self, listener, frame);
    } else if (event_has(frame, "notice_type", "group_recall")) {
        on_recall(self, listener, frame, true);
    } else if (event_has(frame, "notice_type", "friend_recall")) {
        on_recall(self, listener, frame, false);
    } else if (event_has(frame, "post_type", "request")) {
        on_request(self, listener, frame);
    } else if (event_has(frame, "meta_event_type", "heartbeat")) {
        on_status(self, listener, cubby_get(frame, "status"));
    } else if (event_has(frame, "echo", "get_status")) {
        on_status(self, listener, cubby_get(frame, "data"));
    } else if (event_has(frame, "echo", "get_robot_uin_range")) {
        cubby_value_free(self->robots);
        self->robots = cubby_value_ref(cubby_get(frame, "data"));
    }
}

/* It listens only from the first status on. */
static int listen_for_events(void *user, platform_listener *listener, cubby_wait wait,
                             cubby_error *error) {
    onebot_account *self = user;
    recent_keep(&self->sent, listener);
    CUBBY_TRY(connect_link(self, wait, error));
    CUBBY_AUTO_VALUE cubby_value *probe = frame_take("get_status", NULL), *frame = NULL;
    onebot_post_take(self, "get_robot_uin_range", NULL);
    onebot_post_take(self, "get_status", NULL);
    int code;
    do {
        code = link_read_probing(&self->link, probe, QUIET_MS, ONEBOT_CALL_MS, wait, &frame, error)
                   ?: check_token(frame, error);
        on_frame(self, listener, code == 0 ? frame : NULL);
    } while (code == 0 && (code = cubby_wait_check(wait, "NapCat's events", error)) == 0);
    link_disconnect(&self->link);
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
                 .has_left = onebot_has_left,
                 .fetch = onebot_fetch,
                 .send = onebot_send,
                 .show_typing = onebot_show_typing,
                 .limits = {.max_text = 3000,
                            .markup = MARKUP_PLAIN,
                            .max_picture_bytes = (int64_t)20 << 20,
                            .typing_interval_ms = 3000}},
};
