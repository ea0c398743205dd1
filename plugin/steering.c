/* Takes the messages that arrive during a run, and adds them to its context. */
#include "plugin/steering.h"

#include "plugin/box/attachments.h"
#include "plugin/box/member.h"
#include "plugin/box/senders.h"
#include "plugin/context/fence.h"
#include "plugin/context/input.h"
#include "plugin/context/message.h"
#include "plugin/memory/work.h"
#include "plugin/sight/sight.h"
#include "plugin/stop_word.h"

#include <ctype.h>
#include <string.h>

#define MAX_NOTICES 20
#define MAX_NAME_CHARS 60
#define MAX_HEARD 100

static const char LOST_QUOTES[] =
    "A message that arrives while you work comes without anything that it quotes. "
    "If the next ones refer to a file or a message that you cannot see, do not guess: ask the user "
    "to send it again after your answer.";

static const char UNANSWERED[] =
    "If you got no answer to a message or a file, please send it again.";

void steering_clear(struct steering *steering) {
    cubby_value_clear(&steering->heard);
    cubby_value_clear(&steering->notices);
}

void steering_add(struct steering *steering, const cubby_value *item,
                  const cubby_value *attachments) {
    cubby_value *message = input_user_message(steering->box->link, item, attachments);
    context_add_pinned_take(steering->context,
                            sight_message_take(steering->box, message, attachments));
    work_mark_message(steering->context, item, attachments);
}

/* A name that a user chose, without what a platform could take for markup, a link or a mention. */
static cubby_value *plain_name(cubby_text name, const char *fallback) {
    CUBBY_AUTO_BUFFER cubby_buffer plain = cubby_buffer_init(4 * MAX_NAME_CHARS);
    cubby_text head = cubby_text_head_chars(name, MAX_NAME_CHARS);
    for (size_t i = 0; i < head.size; i++) {
        unsigned char next = (unsigned char)head.data[i];
        bool kept = next >= 0x80 || isalnum(next) || next == '.' || next == '-';
        cubby_buffer_append(&plain, kept ? &head.data[i] : " ", 1);
    }
    cubby_text trimmed = cubby_text_trim(cubby_buffer_text(&plain));
    return trimmed.size > 0 ? cubby_string_text(trimmed) : cubby_string(fallback);
}

static void notify_take(struct steering *steering, cubby_value *line) {
    steering->notices = steering->notices ? steering->notices : cubby_object();
    if (cubby_count(steering->notices) < MAX_NOTICES) {
        cubby_object_set_text_take(steering->notices, cubby_as_text(line), cubby_bool(true));
    } else {
        cubby_object_set_take(steering->notices, UNANSWERED, cubby_bool(true));
    }
    cubby_value_free(line);
}

/* No host can be handed a message back, to give it a turn of its own. */
static bool refuse_if_anothers(struct steering *steering, const cubby_value *item) {
    struct link *link = steering->box->link;
    const cubby_value *actor = cubby_get(item, "actor");
    if (!member_is_another(link, cubby_get(actor, "actor_id"))) {
        return false;
    }
    CUBBY_AUTO_VALUE cubby_value *name = plain_name(cubby_get_text(actor, "actor_name"), "Sorry");
    notify_take(steering, cubby_string_printf("%s, I was working for somebody else when your "
                                              "message came. Please ask again now.",
                                              cubby_as_text(name).data));
    box_log(steering->box, "refused a message from", cubby_get_string(actor, "actor_id", "nobody"));
    return true;
}

static void notify_of_lost_files(struct steering *steering, const cubby_value *attachments) {
    for (size_t i = 0; steering->box->needed && i < cubby_count(attachments); i++) {
        const cubby_value *attachment = cubby_at(attachments, i);
        if (cubby_get(attachment, "not_in_box") &&
            !attachment_is_imported_late(steering->box, attachment)) {
            CUBBY_AUTO_VALUE cubby_value *name =
                plain_name(cubby_get_text(attachment, "name"), "that you sent");
            notify_take(steering, cubby_string_printf("I could not save the file %s, which came "
                                                      "while I was working. Please send it again.",
                                                      cubby_as_text(name).data));
        }
    }
}

/* LangBot drops what such a message quotes, and leaves no sign that it quoted anything. So the
 * model is always told, and the chat where a quotation is likely: in a group, where that is how a
 * file is handed to a bot, and for a message that is left with nothing. */
static void warn_of_lost_quotes(struct steering *steering, const cubby_value *input) {
    if (!steering->warned) {
        steering->warned = true;
        context_add_pinned_take(steering->context,
                                fence_message_take("remark", cubby_string(LOST_QUOTES)));
    }
    bool is_empty = cubby_text_trim(cubby_get_text(input, "text")).size == 0 &&
                    cubby_count(cubby_get(input, "attachments")) == 0;
    if (is_empty ||
        cubby_text_equals(cubby_get_text(steering->box->names, "launcher_type"), "group")) {
        notify_take(steering, cubby_string("If you quoted a file or a message while I was working, "
                                           "it did not reach me. Please send it again."));
    }
}

static void join(struct steering *steering, const cubby_value *item) {
    const cubby_value *input = cubby_get(item, "input");
    box_admit(steering->box, cubby_get_path(item, "actor.actor_id"));
    if (box_is_in_langbot(steering->box)) {
        warn_of_lost_quotes(steering, input);
    }
    CUBBY_AUTO_VALUE cubby_value *attachments = attachments_store(steering->box, input);
    notify_of_lost_files(steering, attachments);
    steering_add(steering, item, attachments);
    steering->is_unanswered |= cubby_text_trim(cubby_get_text(input, "text")).size > 0;
}

/* Whoever may not use the box may not end what runs in it. */
static void take_stop(struct steering *steering, const cubby_value *actor) {
    struct box *box = steering->box;
    const cubby_value *list = box->settings->allowed_senders;
    bool allowed = !box->needed || senders_are_none(list) ||
                   senders_match(list, cubby_get_string(box->names, "bot_id", ""),
                                 cubby_get(actor, "actor_id")) != SENDER_UNLISTED;
    box->link->stopped |= allowed;
    box_log(box, allowed ? "was stopped by" : "refused a stop from",
            cubby_get_string(actor, "actor_id", "nobody"));
    if (!allowed) {
        CUBBY_AUTO_VALUE cubby_value *name =
            plain_name(cubby_get_text(actor, "actor_name"), "Sorry");
        notify_take(steering, cubby_string_printf("%s, only those who may use the box can stop me.",
                                                  cubby_as_text(name).data));
    }
}

static void hear(void *user, const cubby_value *items) {
    struct steering *steering = user;
    for (size_t i = 0; i < cubby_count(items); i++) {
        const cubby_value *item = cubby_at(items, i);
        CUBBY_AUTO_VALUE cubby_value *text = input_text(cubby_get(item, "input"));
        if (refuse_if_anothers(steering, item)) {
            continue;
        }
        if (stop_word_is_all(cubby_as_text(text))) {
            take_stop(steering, cubby_get(item, "actor"));
        } else if (cubby_count(steering->heard) < MAX_HEARD) {
            cubby_array_push_take(steering->heard, cubby_value_ref(item));
            steering->box->link->has_news = true;
        } else {
            notify_take(steering, cubby_string(UNANSWERED));
        }
    }
}

void steering_init(struct steering *steering, struct box *box, struct context *context) {
    *steering = (struct steering){box, context, cubby_array()};
    link_listen(box->link, hear, steering);
}

bool steering_pull(struct steering *steering) {
    struct link *link = steering->box->link;
    link_pull(link);
    if (link_check_stop(link, NULL) < 0) {
        return link->stopped;
    }
    /* More can be heard while one's files are stored. */
    size_t joined = 0;
    for (; joined < cubby_count(steering->heard); joined++) {
        join(steering, cubby_at(steering->heard, joined));
    }
    cubby_array_remove(steering->heard, 0, joined);
    link->has_news = false;
    return joined > 0;
}

void steering_close(struct steering *steering) {
    link_stop_listening(steering->box->link, false);
    if (cubby_count(steering->heard) > 0) {
        notify_take(steering, cubby_string(UNANSWERED));
    }
}

void steering_abandon(struct steering *steering) {
    /* Other hosts keep the messages that a run leaves. */
    link_stop_listening(steering->box->link, box_is_in_langbot(steering->box));
    steering_close(steering);
}

cubby_value *steering_notice(const struct steering *steering) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < cubby_count(steering->notices); i++) {
        cubby_buffer_printf(&text, "%s%s", i > 0 ? "\n" : "",
                            cubby_key_at(steering->notices, i).data);
    }
    return text.size > 0 ? cubby_string_take(&text) : NULL;
}
