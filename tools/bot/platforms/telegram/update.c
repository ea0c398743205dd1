/* An update becomes a message for the host. Any member may be missing, or of another type. */
#include "tools/bot/platforms/telegram/update.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* An animation comes as a document too. The ending is for one that has no name. */
static const struct {
    const char *member, *ending;
} file_kinds[] = {
    {"document", ""},  {"photo", ".jpg"}, {"voice", ".ogg"},
    {"audio", ".mp3"}, {"video", ".mp4"}, {"video_note", ".mp4"},
};

/* What else a person can send. The rest, such as "joined the group", nobody said. */
static const struct {
    const char *member, *title;
} unreadable[] = {
    {"sticker", "stickers"},   {"location", "locations"},
    {"contact", "contacts"},   {"poll", "polls"},
    {"dice", "dice"},          {"story", "stories"},
    {"game", "games"},         {"checklist", "checklists"},
    {"invoice", "invoices"},   {"paid_media", "paid media"},
    {"giveaway", "giveaways"}, {"rich_message", "rich messages"},
};

static int64_t number_at(const cubby_value *object, const char *path) {
    return cubby_as_int(cubby_get_path(object, path), 0);
}

static cubby_value *id_at(const cubby_value *object, const char *path) {
    return event_id_of(number_at(object, path));
}

cubby_value *telegram_message_id(int64_t bot_id, const cubby_value *message) {
    int64_t number = number_at(message, "message_id");
    return number ? cubby_string_printf("%" PRId64 ":%" PRId64 ":%" PRId64, bot_id,
                                        number_at(message, "chat.id"), number)
                  : NULL;
}

int64_t telegram_message_number(int64_t bot_id, const char *chat, const char *id) {
    char start[64];
    snprintf(start, sizeof start, "%" PRId64 ":%s:", bot_id, chat);
    return cubby_text_starts_with(cubby_text_of(id), start) ? strtoll(id + strlen(start), NULL, 10)
                                                            : 0;
}

static cubby_value *name_of(const cubby_value *who) {
    const char *first = cubby_get_string(who, "title", cubby_get_string(who, "first_name", NULL));
    const char *last = cubby_get_string(who, "last_name", NULL);
    return first && last ? cubby_string_printf("%s %s", first, last) : cubby_string(first);
}

/* With `sender_chat`, `from` is a stand-in that all of Telegram shares. A channel is one sender. A
 * group's anonymous admins are several, so each of their messages or albums gets a sender of its
 * own: none can approve another's question, and no list of people can name them. */
static cubby_value *sender_of(const cubby_value *message) {
    const cubby_value *as_chat = cubby_get(message, "sender_chat");
    int64_t id = number_at(as_chat, "id");
    CUBBY_AUTO_VALUE cubby_value *number = id_at(message, "message_id");
    const char *once = cubby_get_string(message, "media_group_id", cubby_as_string(number, ""));
    cubby_value *sender = !as_chat ? id_at(message, "from.id")
                          : id == number_at(message, "chat.id")
                              ? cubby_string_printf("anonymous:%" PRId64 ":%.40s", id, once)
                              : cubby_string_printf("channel:%" PRId64, id);
    return CUBBY_OBJECT_OF({"sender", sender},
                           {"sender_name", name_of(as_chat ?: cubby_get(message, "from"))});
}

/* Outside a forum, `message_thread_id` only says where a chain of replies began. */
static cubby_value *place_of(const cubby_value *message) {
    bool in_topic = cubby_get_bool(message, "is_topic_message", false);
    const cubby_value *title = cubby_get_path(message, "chat.title");
    return CUBBY_OBJECT_OF({"chat", id_at(message, "chat.id")},
                           {"chat_title", title ? cubby_value_ref(title) : NULL},
                           {"thread", in_topic ? id_at(message, "message_thread_id") : NULL},
                           {"group", cubby_bool(!event_has(message, "chat.type", "private"))});
}

static const cubby_value *largest_of(const cubby_value *sizes) {
    const cubby_value *largest = cubby_at(sizes, 0);
    for (size_t i = 1; i < cubby_count(sizes); i++) {
        if (number_at(cubby_at(sizes, i), "width") >= number_at(largest, "width")) {
            largest = cubby_at(sizes, i);
        }
    }
    return largest;
}

static cubby_value *attachments_of(const cubby_value *message) {
    for (size_t i = 0; i < CUBBY_COUNT(file_kinds); i++) {
        const cubby_value *file = cubby_get(message, file_kinds[i].member);
        file = cubby_value_is(file, CUBBY_ARRAY) ? largest_of(file) : file;
        if (!file) {
            continue;
        }
        const char *name = cubby_get_string(file, "file_name", "");
        const char *id = cubby_get_string(file, "file_id", NULL);
        cubby_value *named =
            *name ? cubby_string(name)
                  : cubby_string_printf("%s_%" PRId64 "%s", file_kinds[i].member,
                                        number_at(message, "message_id"), file_kinds[i].ending);
        cubby_value *attachment =
            incoming_file_take(named, number_at(file, "file_size"), id ? cubby_string(id) : NULL);
        if (strcmp(file_kinds[i].member, "voice") == 0) {
            cubby_object_set_take(attachment, "voice", cubby_bool(true));
        }
        return CUBBY_ARRAY_OF(attachment);
    }
    return NULL;
}

static cubby_value *why_unreadable(const cubby_value *message) {
    for (size_t i = 0; i < CUBBY_COUNT(unreadable); i++) {
        if (cubby_get(message, unreadable[i].member)) {
            return cubby_string_printf("I cannot read %s. Please send text, a picture or a file.",
                                       unreadable[i].title);
        }
    }
    return NULL;
}

static cubby_value *content_of(const telegram_bot *bot, const cubby_value *message) {
    cubby_value *content = event_with_take(telegram_read_text(bot, message), sender_of(message));
    return event_with_take(content, CUBBY_OBJECT_OF({"attachments", attachments_of(message)}));
}

static cubby_value *author_of(const cubby_value *origin) {
    const cubby_value *who = cubby_get(origin, "sender_user")
                                 ?: cubby_get(origin, "sender_chat") ?: cubby_get(origin, "chat");
    return who ? name_of(who) : cubby_string(cubby_get_string(origin, "sender_user_name", NULL));
}

/* A forward is somebody else's words: no command, no answer to a question and no call to the bot.
 * A reply to a message of another chat brings only the words that were quoted. */
static void read_origin(const cubby_value *message, cubby_value *read) {
    const cubby_value *forward = cubby_get(message, "forward_origin");
    const cubby_value *origin = forward ?: cubby_get_path(message, "external_reply.origin");
    const cubby_value *text = cubby_get(read, "text"), *own = cubby_get(read, "pieces");
    const cubby_value *quote = cubby_get_path(message, "quote.text");
    CUBBY_AUTO_VALUE cubby_value *author = author_of(origin);
    if (forward && cubby_as_text(text).size > 0) {
        cubby_object_set_take(read, "text",
                              cubby_string_printf("[Forwarded from %s]\n%s",
                                                  cubby_as_string(author, "somebody"),
                                                  cubby_as_text(text).data));
        cubby_object_remove(read, "pieces");
        cubby_object_set_take(read, "addressed", cubby_bool(false));
    } else if (origin && cubby_value_is(quote, CUBBY_STRING)) {
        cubby_value *pieces = own ? cubby_value_copy(own) : CUBBY_ARRAY_OF(cubby_value_ref(text));
        cubby_array_insert_take(
            pieces, 0,
            CUBBY_OBJECT_OF({"quote", cubby_value_ref(quote)}, {"name", cubby_value_ref(author)}));
        cubby_object_set_take(read, "pieces", pieces);
    }
}

/* Each message of a topic that replies to nothing is said to reply to the topic's first. */
static void read_reply(const telegram_bot *bot, const cubby_value *message, cubby_value *read) {
    const cubby_value *earlier = cubby_get(message, "reply_to_message");
    if (!number_at(earlier, "message_id") || cubby_get(earlier, "forum_topic_created")) {
        return;
    }
    cubby_value *quoted = content_of(bot, earlier);
    const cubby_value *chosen = cubby_get_path(message, "quote.text");
    if (cubby_value_is(chosen, CUBBY_STRING)) {
        cubby_object_set_take(quoted, "text", cubby_value_ref(chosen));
    }
    cubby_object_set_take(read, "quoted", quoted);
    cubby_object_set_take(read, "reply_to", telegram_message_id(bot->id, earlier));
    if (number_at(earlier, "from.id") == bot->id) {
        cubby_object_set_take(read, "addressed", cubby_bool(true));
    }
}

/* `why` is set if the message is known to be unreadable. */
static cubby_value *read_message(const telegram_bot *bot, const cubby_value *message,
                                 const char *why) {
    if (!number_at(message, "message_id") ||
        (!cubby_get(message, "sender_chat") &&
         cubby_as_bool(cubby_get_path(message, "from.is_bot"), false))) {
        return NULL;
    }
    CUBBY_AUTO_VALUE cubby_value *read =
        event_with_take(content_of(bot, message), place_of(message));
    if (why || (!cubby_value_is(cubby_get(message, "text"), CUBBY_STRING) &&
                !cubby_get(read, "attachments"))) {
        cubby_value *words = why ? cubby_string(why) : why_unreadable(message);
        if (!words) {
            return NULL;
        }
        cubby_object_set_take(read, "unreadable", words);
    }
    read_origin(message, read);
    read_reply(bot, message, read);
    if (cubby_get(read, "for_other") || cubby_get(message, "is_automatic_forward")) {
        cubby_object_set_take(read, "addressed", cubby_bool(false));
    }
    return event_with_take(
        CUBBY_MOVE(read),
        CUBBY_OBJECT_OF({"id", telegram_message_id(bot->id, message)},
                        {"sent_at_ms", event_ms_of(number_at(message, "date"))},
                        {"album", cubby_value_ref(cubby_get(message, "media_group_id"))}));
}

static cubby_value *read_press(const cubby_value *press) {
    cubby_value *read = incoming_press(cubby_get_string(press, "data", ""));
    if (read) {
        cubby_object_set_take(
            read, "id", cubby_string_printf("press:%.100s", cubby_get_string(press, "id", "")));
        event_with_take(read, sender_of(press));
        event_with_take(read, place_of(cubby_get(press, "message")));
    }
    return read;
}

/* The old group and the new one are each told, in either order. */
static cubby_value *read_move(const cubby_value *message) {
    bool is_old = cubby_get(message, "migrate_to_chat_id");
    return CUBBY_OBJECT_OF({"chat", id_at(message, is_old ? "chat.id" : "migrate_from_chat_id")},
                           {"moved_to", id_at(message, is_old ? "migrate_to_chat_id" : "chat.id")});
}

static cubby_value *if_whole_take(cubby_value *read) {
    if (cubby_get(read, "chat") && (cubby_get(read, "sender") || cubby_get(read, "moved_to"))) {
        return read;
    }
    CUBBY_AUTO_VALUE cubby_value *dropped = read;
    return read && cubby_value_failed(read) ? CUBBY_MOVE(dropped) : NULL;
}

cubby_value *telegram_read_update(const telegram_bot *bot, const cubby_value *update) {
    const cubby_value *edit = cubby_get(update, "edited_message");
    const cubby_value *message = edit ?: cubby_get(update, "message");
    cubby_value *read =
        cubby_get(message, "migrate_to_chat_id") || cubby_get(message, "migrate_from_chat_id")
            ? read_move(message)
        : message ? read_message(bot, message, NULL)
                  : read_press(cubby_get(update, "callback_query"));
    if (read && edit) {
        cubby_object_set_take(read, "edits", telegram_message_id(bot->id, edit));
    }
    return if_whole_take(read);
}

cubby_value *telegram_read_absurd(const telegram_bot *bot, const cubby_value *update) {
    return if_whole_take(read_message(bot, cubby_get(update, "message"), INCOMING_ABSURD));
}
