/* Asking whether an action may run, one question at a time in a chat. The action is shown whole, so
 * that what the user agrees to is what runs. */
#include "tools/host/internal.h"
#include "tools/host/wake.h"

#include <stdio.h>
#include <string.h>

#define MAX_QUESTION_BYTES (4 * CUBBY_MAX_MESSAGE_BYTES)
#define UNASKED_WAIT_MS ((int64_t)5 * 60000)
#define CLOCK_STEP_MS 2000 /* Some platforms give whole seconds. */

/* Each line starts with its argument's name, so that no value can pass for the question. */
static void append_argument(cubby_buffer *out, cubby_text name, const cubby_value *value) {
    CUBBY_AUTO_VALUE cubby_value *words =
        cubby_as_string(value, NULL) ? cubby_value_ref(value) : cubby_json_string(value);
    const char *line = cubby_as_text(words).data;
    do {
        size_t size = strcspn(line, "\n");
        cubby_buffer_printf(out, "  %.*s: %.*s\n", (int)strcspn(name.data, "\n"), name.data,
                            (int)size, line);
        line += size + (line[size] == '\n');
    } while (*line);
}

static cubby_value *wording_of(const host_turn *turn, const cubby_value *action) {
    const chat *self = turn->chat;
    wake_kind kind = host_turn_wake_kind(turn);
    static const char *const risks[] = {"low", "medium", "high"};
    size_t risk = (size_t)cubby_get_int(action, "risk", -1);
    const char *name = cubby_get_string(action, "tool", "");
    const cubby_value *arguments = cubby_get(action, "arguments");
    cubby_buffer out = cubby_buffer_init(MAX_QUESTION_BYTES);
    cubby_buffer_append_string(&out, kind == WAKE_SCHEDULE ? "A schedule of yours is due.\n"
                                     : kind == WAKE_JOB    ? "A job of yours has ended.\n"
                                                           : "");
    cubby_buffer_printf(&out, "%s (risk: %s)\n", name,
                        risk < CUBBY_COUNT(risks) ? risks[risk] : "unknown");
    for (size_t i = 0; i < cubby_count(arguments); i++) {
        append_argument(&out, cubby_key_at(arguments, i), cubby_at(arguments, i));
    }
    cubby_buffer_printf(&out, "Allow this %s? %s", name,
                        chat_is_local(self) ? "[y/N]" : "Answer yes or no.");
    return cubby_string_take(&out);
}

static bool take_question(host_turn *turn, const cubby_value *reply, cubby_wait wait) {
    question *own = &turn->chat->question;
    CUBBY_LOCK(&own->lock);
    while (own->asker) {
        if (cubby_wait_cond(wait, &own->changed, &own->lock, "the user", NULL) < 0) {
            return false;
        }
    }
    own->asker = turn->sender;
    own->asked_at_ms = cubby_get_int(turn->message, "sent_at_ms", 0) + cubby_now_ms() -
                       cubby_get_int(turn->message, "came_ms", 0);
    own->shown = own->answered = own->agreed = false;
    own->receipt.message_id[0] = own->early_reply_to[0] = '\0';
    reply_view(turn->chat, reply, own->key);
    return true;
}

/* Gives false if the wait ended first. */
static bool await_answer(question *own, cubby_wait wait, bool *agreed) {
    CUBBY_LOCK(&own->lock);
    while (!own->answered &&
           cubby_wait_cond(wait, &own->changed, &own->lock, "the user", NULL) == 0) {
    }
    *agreed = own->agreed;
    own->asker = NULL;
    own->open = false;
    pthread_cond_broadcast(&own->changed);
    return own->answered;
}

bool question_ask(host_turn *turn, const cubby_value *action, cubby_wait wait) {
    chat *self = turn->chat;
    bool is_woken = host_turn_wake_kind(turn) != WAKE_NONE;
    CUBBY_AUTO_VALUE cubby_value *words = wording_of(turn, action);
    CUBBY_AUTO_VALUE cubby_value *replies =
        replies_of(self, REPLY_QUESTION, turn->id, turn->message, cubby_as_text(words));
    size_t count = cubby_count(replies);
    if (count == 0 || !take_question(turn, cubby_at(replies, count - 1), wait)) {
        return false;
    }
    chat_finish(self, NULL, replies);
    bool agreed = false;
    /* The person of a woken turn may well be away, and the whole group would wait with it. */
    bool gives_way = is_woken && self->name.group;
    if (!await_answer(&self->question, gives_way ? cubby_wait_within(wait, UNASKED_WAIT_MS) : wait,
                      &agreed)) {
        if (gives_way) {
            host_turn_cancel(turn);
        }
        CUBBY_AUTO_VALUE cubby_value *notice =
            is_woken ? wake_notice(self, turn->message,
                                   "My question got no answer, so that action did not run.")
                     : replies_of(self, REPLY_NOTICE, turn->id, turn->message,
                                  cubby_text_of("That got no answer, so it did not run."));
        chat_finish(self, NULL, notice);
    }
    return agreed;
}

bool question_open(chat *self, const char *key) {
    question *own = &self->question;
    CUBBY_LOCK(&own->lock);
    bool wanted = own->asker && !own->answered && strcmp(own->key, key) == 0;
    own->open |= wanted;
    return wanted;
}

static void set_answer_locked(question *own, bool agreed) {
    own->open = false;
    own->answered = true;
    own->agreed = agreed;
    pthread_cond_broadcast(&own->changed);
}

static void take_early_locked(question *own) {
    if (own->open && own->early_reply_to[0] &&
        strcmp(own->early_reply_to, own->receipt.message_id) == 0) {
        set_answer_locked(own, own->early_agrees);
    }
}

void question_set_shown(chat *self, const char *key, const platform_receipt *receipt) {
    question *own = &self->question;
    CUBBY_LOCK(&own->lock);
    if (strcmp(own->key, key) != 0) {
        return;
    }
    own->shown = true;
    own->receipt = *receipt;
    take_early_locked(own);
}

void question_withdraw(chat *self) {
    question *own = &self->question;
    CUBBY_LOCK(&own->lock);
    if (!own->shown && !own->answered) {
        set_answer_locked(own, false);
    }
}

/* A phone's keyboard adds a full stop by itself. */
static cubby_text without_last_mark(cubby_text text) {
    static const char *const marks[] = {".", "!", "。", "！"};
    for (size_t i = 0; i < CUBBY_COUNT(marks); i++) {
        if (cubby_text_ends_with(text, marks[i])) {
            return (cubby_text){text.data, text.size - strlen(marks[i])};
        }
    }
    return text;
}

/* People say "ok" to each other all day, so it counts only when it is said to the bot. At a
 * terminal, all but a yes is a no. */
static answer_kind meaning_of(const chat *self, const host_message *message) {
    cubby_text text = cubby_text_trim(message->text);
    if (chat_is_local(self) || message->answers) {
        return CUBBY_TEXT_IS_ONE_OF(text, "yes", "y") ? ANSWER_YES : ANSWER_NO;
    }
    text = without_last_mark(text);
    if (message->overheard) {
        return cubby_text_is_word(text, "yes")  ? ANSWER_YES
               : cubby_text_is_word(text, "no") ? ANSWER_NO
                                                : ANSWER_NONE;
    }
    return CUBBY_TEXT_IS_ONE_OF(text, "yes", "y", "ok", "是", "好", "同意") ? ANSWER_YES
           : CUBBY_TEXT_IS_ONE_OF(text, "no", "n", "否", "不", "拒绝")      ? ANSWER_NO
                                                                            : ANSWER_OTHER;
}

/* Files, commands, and the words of somebody who may not talk are no answer. */
static bool is_talk(const chat *self, const host_message *message) {
    const host_options *options = &self->host->options;
    return !message->unreadable && cubby_count(message->attachments) == 0 &&
           !cubby_text_equals(message->text, "/stop") &&
           (chat_is_local(self) || !options->policy.route ||
            options->policy.route(options->user, message) == HOST_TO_AGENT);
}

/* Until the platform has taken the question, a yes may be meant for something else, so only a
 * button or a reply can count. Nor does a yes in a group that replies to another message, or that
 * comes unaddressed from somebody who was not asked. Nor does one that was written before the
 * question, and has only now come through. */
verdict question_judge(chat *self, const host_message *message) {
    question *own = &self->question;
    verdict answer = {ANSWER_NONE};
    pthread_mutex_lock(&own->lock);
    bool early = !own->shown && !message->answers && message->reply_to;
    bool open = own->open &&
                (message->answers ? strcmp(message->answers, own->key) == 0 : own->shown || early);
    bool from_asker = open && strcmp(host_message_sender(message), own->asker) == 0;
    bool replies = message->reply_to && strcmp(message->reply_to, own->receipt.message_id) == 0;
    open &= replies || early || message->answers || !message->sent_at_ms ||
            message->sent_at_ms >= own->asked_at_ms - CLOCK_STEP_MS;
    memcpy(answer.key, own->key, REPLY_KEY_SIZE);
    pthread_mutex_unlock(&own->lock);

    host_message meant = *message;
    meant.overheard &= !replies && !early && !message->answers;
    if (!open || (meant.overheard && (message->reply_to || !from_asker)) ||
        !is_talk(self, &meant)) {
        return answer;
    }
    answer_kind kind = meaning_of(self, &meant);
    bool counts = kind == ANSWER_OTHER ? from_asker && !early
                                       : from_asker || host_is_from_admin(self->host, message);
    answer.kind = counts ? kind : ANSWER_NONE;
    answer.if_reply_to = early ? message->reply_to : NULL;
    return answer;
}

void question_answer(chat *self, const verdict *answer) {
    question *own = &self->question;
    CUBBY_LOCK(&own->lock);
    if (answer->kind == ANSWER_NONE || !own->open || strcmp(own->key, answer->key) != 0) {
        return;
    }
    if (answer->if_reply_to) {
        snprintf(own->early_reply_to, sizeof own->early_reply_to, "%s", answer->if_reply_to);
        own->early_agrees = answer->kind == ANSWER_YES;
        take_early_locked(own);
    } else {
        set_answer_locked(own, answer->kind == ANSWER_YES);
    }
}
