/* Replies. Marks go as entities beside plain text, so nothing needs escaping. */
#include "tools/bot/platforms/telegram/account.h"
#include "tools/http/url.h"

#include <stdio.h>
#include <string.h>

#define TYPING_MS 5000

static const struct {
    const char *kind, *type;
} entity_types[] = {
    {"bold", "bold"},      {"italic", "italic"},  {"strike", "strikethrough"}, {"code", "code"},
    {"code_block", "pre"}, {"link", "text_link"}, {"quote", "blockquote"},
};

/* A tg:// link could notify a person, and one that Telegram cannot parse spoils the message. */
static cubby_value *entity_of(const cubby_value *span) {
    const char *url = cubby_get_string(span, "url", NULL);
    const char *language = cubby_get_string(span, "language", "");
    http_url parts;
    if (url && !(http_url_parse(url, &parts) && strchr(parts.host, '.'))) {
        return NULL;
    }
    for (size_t i = 0; i < CUBBY_COUNT(entity_types); i++) {
        if (cubby_text_equals(cubby_get_text(span, "kind"), entity_types[i].kind)) {
            return CUBBY_OBJECT_OF({"type", cubby_string(entity_types[i].type)},
                                   {"offset", cubby_value_ref(cubby_get(span, "offset"))},
                                   {"length", cubby_value_ref(cubby_get(span, "length"))},
                                   {"url", url ? cubby_string(url) : NULL},
                                   {"language", *language ? cubby_string(language) : NULL});
        }
    }
    return NULL;
}

static cubby_value *button(const platform_reply *question, bool agrees) {
    return CUBBY_OBJECT_OF({"text", cubby_string(agrees ? "Yes" : "No")},
                           {"callback_data", incoming_button_data(question, agrees)});
}

/* For a preview, Telegram would fetch a URL that the model made, with whatever it put in there. */
static cubby_value *with_text_take(cubby_value *fields, const platform_reply *reply) {
    cubby_value *entities = cubby_array();
    for (size_t i = 0; i < cubby_count(reply->markup); i++) {
        cubby_value *entity = entity_of(cubby_at(reply->markup, i));
        if (entity) {
            cubby_array_push_take(entities, entity);
        }
    }
    cubby_object_set_take(fields, "text", cubby_string_text(reply->text));
    cubby_object_set_take(fields, "entities", entities);
    cubby_object_set_take(fields, "link_preview_options",
                          CUBBY_OBJECT_OF({"is_disabled", cubby_bool(true)}));
    if (reply->kind == REPLY_QUESTION) {
        cubby_value *row = CUBBY_ARRAY_OF(button(reply, true), button(reply, false));
        cubby_object_set_take(fields, "reply_markup",
                              CUBBY_OBJECT_OF({"inline_keyboard", CUBBY_ARRAY_OF(row)}));
    }
    return fields;
}

static cubby_value *number_of(const char *id) {
    return id ? cubby_int(strtoll(id, NULL, 10)) : NULL;
}

static cubby_value *place_of(const chat_name *chat) {
    return CUBBY_OBJECT_OF({"chat_id", number_of(chat->id)},
                           {"message_thread_id", number_of(chat->thread)});
}

/* In a group, a reply shows whom it answers. */
static cubby_value *address_of(const telegram *self, const platform_reply *reply) {
    cubby_value *fields = place_of(&reply->chat);
    int64_t number = telegram_message_number(self->bot_id, reply->chat.id, reply->reply_to);
    if (reply->chat.group && number) {
        cubby_object_set_take(fields, "reply_parameters",
                              CUBBY_OBJECT_OF({"message_id", cubby_int(number)},
                                              {"allow_sending_without_reply", cubby_bool(true)}));
    }
    if (reply->quiet) {
        cubby_object_set_take(fields, "disable_notification", cubby_bool(true));
    }
    return fields;
}

/* The update that tells of a group's new id is lost if the bot is away for a day. */
static int post_take(telegram *self, web_request request, const platform_reply *reply,
                     platform_receipt *receipt, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    request.retry_after_ms = &receipt->retry_after_ms;
    int code = web_call_take(&self->api, request, &answer, wait, error);
    CUBBY_AUTO_VALUE cubby_value *moved_to =
        event_id_of(cubby_as_int(cubby_get_path(answer, "parameters.migrate_to_chat_id"), 0));
    if (moved_to && self->host) {
        host_chat_moved(self->host, &reply->chat, cubby_as_text(moved_to).data, NULL);
    }
    CUBBY_AUTO_VALUE cubby_value *id =
        telegram_message_id(self->bot_id, cubby_get(answer, "result"));
    snprintf(receipt->message_id, sizeof receipt->message_id, "%s",
             reply->replaces ?: cubby_as_string(id, ""));
    return code;
}

/* Telegram decodes %XX in a name. Left to guess a document's type, it turns a GIF into a video. */
static int upload(telegram *self, const platform_reply *reply, platform_receipt *receipt,
                  cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer name = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    http_url_escape(&name, cubby_text_of(reply->file.name));
    CUBBY_TRY(cubby_buffer_check(&name, "its name", error));
    bool is_picture = strcmp(reply->file.type, "Image") == 0;
    http_file file = {is_picture ? "photo" : "document", name.data, .fd = reply->file.fd,
                      .size = reply->file.size};
    web_request request = {TELEGRAM_CALL(is_picture ? "sendPhoto" : "sendDocument"),
                           address_of(self, reply), &file};
    if (!is_picture) {
        cubby_object_set_take(request.json, "disable_content_type_detection", cubby_bool(true));
    }
    return post_take(self, request, reply, receipt, wait, error);
}

static int change_draft(telegram *self, bool removes, const platform_reply *reply,
                        platform_receipt *receipt, cubby_wait wait, cubby_error *error) {
    int64_t number = telegram_message_number(self->bot_id, reply->chat.id, reply->replaces);
    if (!number) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "the draft is of an earlier bot or group");
    }
    cubby_value *fields =
        CUBBY_OBJECT_OF({"chat_id", number_of(reply->chat.id)}, {"message_id", cubby_int(number)});
    web_request request = {TELEGRAM_CALL(removes ? "deleteMessage" : "editMessageText"),
                           removes ? fields : with_text_take(fields, reply), .repeatable = true};
    return post_take(self, request, reply, receipt, wait, error);
}

int telegram_send(void *user, const platform_reply *reply, platform_receipt *receipt,
                  cubby_wait wait, cubby_error *error) {
    if (reply->kind == REPLY_FILE) {
        return upload(user, reply, receipt, wait, error);
    }
    if (reply->replaces) {
        return change_draft(user, false, reply, receipt, wait, error);
    }
    web_request request = {TELEGRAM_CALL("sendMessage"),
                           with_text_take(address_of(user, reply), reply)};
    return post_take(user, request, reply, receipt, wait, error);
}

int telegram_remove(void *user, const platform_reply *reply, platform_receipt *receipt,
                    cubby_wait wait, cubby_error *error) {
    return change_draft(user, true, reply, receipt, wait, error);
}

/* It ends by itself, with the next message or after 5 s. */
void telegram_show_typing(void *user, const chat_name *chat, bool typing, cubby_wait wait) {
    if (typing) {
        web_request request = {TELEGRAM_CALL("sendChatAction"), place_of(chat), .repeatable = true};
        cubby_object_set_take(request.json, "action", cubby_string("typing"));
        web_call_take(user, request, NULL, cubby_wait_within(wait, TYPING_MS), &(cubby_error){0});
    }
}
