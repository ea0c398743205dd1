/* A message is a list of {type, data} segments, or the same written as [CQ:type,key=value]. */
#include "tools/bot/platforms/onebot/frames.h"

#include <cubby/encoding.h>
#include <inttypes.h>
#include <string.h>

#define ANONYMOUS 80000000

/* NapCat gives one code for all that goes wrong in an action, so its words must tell which. */
static const web_refusal refusals[] = {
    {1, "", CUBBY_TIMED_OUT, "QQ has not said how it went"},
    {0, "QQ refused it (1006514)", CUBBY_UNAVAILABLE}, /* QQ is offline. */
    {0, "QQ refused it", CUBBY_INVALID},
    {0, "Timeout", CUBBY_TIMED_OUT, "QQ has not said how it went"},
    {0, "无法获取用户信息", CUBBY_NOT_FOUND},
    {0, "Get Uid Error", CUBBY_NOT_FOUND},
    {1400, "", CUBBY_INVALID},
    {ONEBOT_BAD_TOKEN, "", CUBBY_DENIED, ONEBOT_REFUSES_TOKEN},
    {1404, "", CUBBY_INVALID, "this NapCat lacks an action that the bot needs. Update NapCat"},
    {0},
};

const web_dialect onebot_dialect = {"NapCat", .refusals = refusals};

int64_t onebot_number(const cubby_value *value) {
    char *end = NULL;
    int64_t written = strtoll(cubby_as_string(value, ""), &end, 10);
    return cubby_as_int(value, *end ? 0 : written);
}

cubby_value *onebot_chat_id(bool group, int64_t number) {
    return cubby_string_printf("%s%" PRId64, group ? ONEBOT_GROUP_PREFIX : "", number);
}

cubby_member onebot_chat_member(const chat_name *chat) {
    return (cubby_member){chat->group ? "group_id" : "user_id",
                          cubby_string(chat->id + strcspn(chat->id, "0123456789"))};
}

/* Takes what is before the first `mark` off the text, and the mark too. */
static cubby_text take_until(cubby_text *text, const char *mark) {
    const char *found = memmem(text->data, text->size, mark, strlen(mark));
    cubby_text head = {text->data, found ? (size_t)(found - text->data) : text->size};
    size_t taken = head.size + (found ? strlen(mark) : 0);
    *text = (cubby_text){text->data + taken, text->size - taken};
    return head;
}

static cubby_value *unescaped(cubby_text text) {
    static const char *const escapes[] = {"&amp;", "&#91;", "&#93;", "&#44;"};
    CUBBY_AUTO_BUFFER cubby_buffer plain = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (size_t at = 0; at < text.size; at++) {
        const char *next = text.data + at;
        for (size_t i = 0; *next == '&' && i < CUBBY_COUNT(escapes); i++) {
            if (cubby_text_starts_with((cubby_text){next, text.size - at}, escapes[i])) {
                next = &"&[],"[i];
                at += strlen(escapes[i]) - 1;
                break;
            }
        }
        cubby_buffer_append(&plain, next, 1);
    }
    return cubby_string_take(&plain);
}

typedef struct reading {
    const cubby_value *message;
    int64_t bot;
    incoming_words words;
    cubby_value *attachments;
    int64_t reply_to;
} reading;

static void read_mention(reading *self, const cubby_value *data) {
    int64_t number = onebot_number(cubby_get(data, "qq"));
    CUBBY_AUTO_VALUE cubby_value *written = cubby_string_printf("@%" PRId64, number);
    if (number <= 0) {
        incoming_add_text(&self->words, cubby_text_of("@all"));
    } else if (number == self->bot) {
        incoming_add_bot(&self->words);
    } else {
        incoming_add_mention_take(&self->words, cubby_as_text(written), event_id_of(number), NULL);
    }
}

static cubby_value *string_at(const cubby_value *data, const char *key) {
    const char *string = cubby_get_string(data, key, "");
    return *string ? cubby_string(string) : NULL;
}

static void read_file(reading *self, const char *type, const char *name, const cubby_value *data) {
    bool in_group = event_has(self->message, "message_type", "group");
    int64_t size = onebot_number(cubby_get(data, "file_size"));
    cubby_value *remote = CUBBY_OBJECT_OF(
        {"type", cubby_string(type)},
        {"message", cubby_int(onebot_number(cubby_get(self->message, "message_id")))},
        {"group",
         in_group ? event_id_of(onebot_number(cubby_get(self->message, "group_id"))) : NULL},
        {"file", string_at(data, "file")},
        {"file_id", string_at(data, "file_id") ?: string_at(data, "id")},
        {"url", string_at(data, "url")});
    cubby_value *file = incoming_file_take(cubby_string(*name ? name : type), size, remote);
    if (strcmp(type, "record") == 0) {
        cubby_value *converted =
            CUBBY_OBJECT_OF({"type", cubby_string("mp3")}, {"file", string_at(data, "file")});
        cubby_object_set_take(file, "voice",
                              incoming_file_take(cubby_string("voice.mp3"), 0, converted));
    }
    cubby_array_push_take(self->attachments, file);
}

/* A shared link or a mini program: {prompt, meta: {KIND: {jumpUrl | qqdocurl}}}, as JSON text. */
static void read_card(reading *self, const cubby_value *data) {
    CUBBY_AUTO_VALUE cubby_value *card = NULL;
    cubby_json_parse(cubby_get_text(data, "data"), &card, NULL);
    const cubby_value *inside = cubby_at(cubby_get(card, "meta"), 0);
    const char *url = cubby_get_string(inside, "jumpUrl", cubby_get_string(inside, "qqdocurl", ""));
    cubby_buffer_printf(&self->words.text, "%s%s%s", cubby_get_string(card, "prompt", "[card]"),
                        *url ? " " : "", url);
}

static void read_segment(reading *self, const char *type, const cubby_value *data) {
    if (strcmp(type, "text") == 0 || strcmp(type, "markdown") == 0) {
        incoming_add_text(&self->words, cubby_get_text(data, *type == 't' ? "text" : "content"));
    } else if (strcmp(type, "at") == 0) {
        read_mention(self, data);
    } else if (strcmp(type, "reply") == 0) {
        self->reply_to = onebot_number(cubby_get(data, "id"));
    } else if (strcmp(type, "image") == 0 || strcmp(type, "file") == 0 ||
               strcmp(type, "record") == 0 || strcmp(type, "video") == 0) {
        read_file(self, type, cubby_get_string(data, "file", ""), data);
    } else if (strcmp(type, "forward") == 0) {
        read_file(self, type, "forwarded-messages.txt", data);
    } else if (strcmp(type, "onlinefile") == 0 || strcmp(type, "flashtransfer") == 0) {
        cubby_array_push_take(
            self->attachments,
            CUBBY_OBJECT_OF({"name", cubby_string(cubby_get_string(data, "fileName", type))}));
    } else if (strcmp(type, "json") == 0) {
        read_card(self, data);
    } else if (*type) {
        const char *face = cubby_get_string(cubby_get(data, "raw"), "faceText", "");
        cubby_buffer_printf(&self->words.text, "[%s]", *face ? face : type);
    }
}

static void read_codes(reading *self, cubby_text rest) {
    while (rest.size > 0) {
        CUBBY_AUTO_VALUE cubby_value *words = unescaped(take_until(&rest, "[CQ:"));
        incoming_add_text(&self->words, cubby_as_text(words));
        cubby_text code = take_until(&rest, "]");
        CUBBY_AUTO_VALUE cubby_value *type = cubby_string_text(take_until(&code, ","));
        CUBBY_AUTO_VALUE cubby_value *data = cubby_object();
        while (code.size > 0) {
            cubby_text field = take_until(&code, ","), key = take_until(&field, "=");
            cubby_object_set_text_take(data, key, unescaped(field));
        }
        read_segment(self, cubby_as_string(type, ""), data);
    }
}

cubby_value *onebot_content_read(const cubby_value *message, int64_t bot) {
    reading self = {message, bot, incoming_words_init(), cubby_array()};
    const cubby_value *segments = cubby_get(message, "message");
    read_codes(&self, cubby_as_text(segments));
    for (size_t i = 0; i < cubby_count(segments); i++) {
        const cubby_value *segment = cubby_at(segments, i);
        read_segment(&self, cubby_get_string(segment, "type", ""), cubby_get(segment, "data"));
    }
    bool is_absurd = events_was_cut(segments);
    return event_with_take(
        incoming_words_take(&self.words),
        CUBBY_OBJECT_OF({"attachments", self.attachments}, {"reply_to", event_id_of(self.reply_to)},
                        {"unreadable", is_absurd ? cubby_string(INCOMING_ABSURD) : NULL}));
}

/* A temporary session is private, though it names the group in which its two people met. */
cubby_value *onebot_message_read(const cubby_value *message, int64_t bot) {
    cubby_text type = cubby_get_text(message, "message_type");
    bool group = cubby_text_equals(type, "group");
    int64_t sender = onebot_number(cubby_get(message, "user_id"));
    int64_t chat = group ? onebot_number(cubby_get(message, "group_id")) : sender;
    if ((!group && !cubby_text_equals(type, "private")) || sender <= 0 || chat <= 0 ||
        sender == ANONYMOUS || cubby_count(cubby_get(message, "anonymous")) > 0) {
        return NULL;
    }
    /* The host drops a message whose id it knows, and NapCat's are 31 bits of a hash. */
    int64_t time = onebot_number(cubby_get(message, "time"));
    cubby_value *id = cubby_string_printf("%" PRId64 ".%" PRId64,
                                          onebot_number(cubby_get(message, "message_id")), time);
    const cubby_value *person = cubby_get(message, "sender");
    cubby_value *read = CUBBY_OBJECT_OF(
        {"id", id}, {"chat", onebot_chat_id(group, chat)}, {"group", cubby_bool(group)},
        {"chat_title", group ? string_at(message, "group_name") : NULL},
        {"sender", event_id_of(sender)}, {"sent_at_ms", event_ms_of(time)},
        {"sender_name", string_at(person, "card") ?: string_at(person, "nickname")});
    return event_with_take(read, onebot_content_read(message, bot));
}

bool onebot_is_robot(const cubby_value *ranges, int64_t number) {
    for (size_t i = 0; i < cubby_count(ranges); i++) {
        if (number >= onebot_number(cubby_get(cubby_at(ranges, i), "minUin")) &&
            number <= onebot_number(cubby_get(cubby_at(ranges, i), "maxUin"))) {
            return true;
        }
    }
    return false;
}

/* QQ's own verdict comes as JSON, after a line of NapCat's. */
int onebot_result(const char *action, const cubby_value *answer, const char *token,
                  cubby_error *error) {
    int64_t retcode = cubby_get_int(answer, "retcode", -1);
    const char *said = cubby_get_string(answer, "message", "");
    CUBBY_AUTO_VALUE cubby_value *verdict = NULL, *words = NULL;
    if (cubby_text_starts_with(cubby_text_of(said), "EventChecker Failed")) {
        cubby_json_parse(cubby_text_of(strchr(said, '{')), &verdict, NULL);
        words = cubby_string_printf("QQ refused it (%" PRId64 "): %s",
                                    cubby_get_int(verdict, "result", -1),
                                    cubby_get_string(verdict, "errMsg", ""));
    }
    return retcode == 0 ? 0
                        : web_explain(&onebot_dialect, token, action, retcode,
                                      cubby_as_string(words, said), error);
}
