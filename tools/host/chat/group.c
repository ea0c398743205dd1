/* In a group: which messages are for the bot, beyond what a platform can see, and keeping the rest.
 */
#include "tools/host/internal.h"
#include "tools/host/store/talk.h"
#include "tools/host/turn/words.h"

#include <cubby/log.h>

/* After a call with no words, the caller's next message is for the bot if it comes so soon. */
#define CALLED_FOR_MS 60000
#define MAX_ROWS_OF_CALL 20

static bool keeps_talk(const chat *self) {
    return self->name.group && !chat_is_local(self);
}

static bool has_state(const cubby_value *row, const char *state) {
    return cubby_text_equals(cubby_get_text(row, "state"), state);
}

static bool is_blank(cubby_text text) {
    return cubby_text_trim(text).size == 0;
}

bool group_has_sent(chat *self, const char *id) {
    CUBBY_AUTO_VALUE cubby_value *rows =
        id && keeps_talk(self) ? talk_message(self->host->database, self->address, id) : NULL;
    return has_state(cubby_at(rows, 0), TALK_OWN);
}

/* Whether a sender's latest rows call the bot, or hand it files, and ask nothing yet. */
static bool awaits_words(const cubby_value *rows, int64_t now) {
    size_t i = 0;
    for (; has_state(cubby_at(rows, i), TALK_ADDRESSED); i++) {
        const cubby_value *row = cubby_at(rows, i);
        if (now - cubby_get_int(row, "at_ms", 0) > CALLED_FOR_MS) {
            break;
        }
        if (!is_blank(cubby_get_text(row, "text")) || cubby_get_string(row, "reply_to", NULL)) {
            return false;
        }
        if (!cubby_value_is(cubby_get(row, "file"), CUBBY_OBJECT)) {
            return true;
        }
    }
    return i > 0;
}

/* Only one item of an album has the mention, and on some platforms no file can have one. */
static bool continues(chat *self, const host_message *given) {
    CUBBY_AUTO_VALUE cubby_value *rows =
        talk_of_sender(self->host->database, self->address, host_message_sender(given), INT64_MAX,
                       MAX_ROWS_OF_CALL);
    const cubby_value *last = cubby_at(rows, 0);
    int64_t now = message_sent_at_ms(given);
    bool has_files = cubby_count(given->attachments) > 0;
    if (!has_state(last, TALK_ADDRESSED) || (!has_files && is_blank(given->text))) {
        return false;
    }
    if (given->album && cubby_text_equals(cubby_get_text(last, "album"), given->album)) {
        return true;
    }
    if (given->reply_to || words_name_somebody(given->pieces)) {
        return false;
    }
    return awaits_words(rows, now) ||
           (is_blank(given->text) &&
            now - cubby_get_int(last, "at_ms", 0) < self->host->options.gather_ms);
}

/* What a platform gives again after a restart must not pass for the sequel of a later message. */
static bool is_kept(chat *self, const char *id) {
    CUBBY_AUTO_VALUE cubby_value *rows = talk_message(self->host->database, self->address, id);
    return cubby_count(rows) > 0;
}

bool group_is_addressed(chat *self, const host_message *given) {
    return keeps_talk(self) && (group_has_sent(self, given->reply_to) ||
                                (continues(self, given) && !is_kept(self, given->id)));
}

int group_keep(chat *self, const char *state, cubby_value *message, cubby_error *error) {
    if (!keeps_talk(self)) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *words = words_of(message), *kept = cubby_value_copy(message);
    const cubby_value *parts = cubby_get(words, "parts");

    /* With what it forwards. */
    cubby_buffer text = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < cubby_count(parts); i++) {
        bool quotes = cubby_get(cubby_at(parts, i), "quote") != NULL;
        cubby_buffer_append_string(&text, quotes ? "[Quoted: " : "");
        cubby_buffer_append_text(&text, cubby_get_text(cubby_at(parts, i), "text"));
        cubby_buffer_append_string(&text, quotes ? "]" : "");
    }
    cubby_object_set_take(kept, "text", cubby_string_take(&text));
    int64_t seq = 0;
    CUBBY_TRY(talk_add(self->host->database, self->address, state, kept, &seq, error));
    cubby_object_set_take(message, "talk_seq", cubby_int(seq));
    return 0;
}

cubby_value *group_admitted_take(chat *self, cubby_value *rows) {
    const host_options *options = &self->host->options;
    CUBBY_AUTO_VALUE cubby_value *judged = cubby_object();
    for (size_t i = cubby_count(rows); options->policy.may_talk && i-- > 0;) {
        const char *sender = cubby_get_string(cubby_at(rows, i), "sender", "");
        if (!cubby_get(judged, sender)) {
            cubby_object_set_take(
                judged, sender,
                cubby_bool(options->policy.may_talk(options->user, &self->name, sender)));
        }
        cubby_array_remove(rows, i, !cubby_get_bool(judged, sender, false));
    }
    return rows;
}

/* A reply can come before the platform has told the sender its own message's id. */
static void take_up_replies(chat *self, const char *id) {
    database *tables = self->host->database;
    CUBBY_AUTO_VALUE cubby_value *replies = talk_replies(tables, self->address, id);
    for (size_t i = 0; i < cubby_count(replies); i++) {
        CUBBY_AUTO_VALUE cubby_value *rows =
            talk_message(tables, self->address, cubby_get_string(cubby_at(replies, i), "id", ""));
        CUBBY_AUTO_VALUE cubby_value *message = talk_join(rows);
        host_message view = message_view(self, message);
        cubby_error error;
        if (message && host_receive(self->host, &view, &error) < 0) {
            cubby_log(CUBBY_LOG_WARNING, "a reply in %s gets no turn: %s", self->launcher,
                      error.message);
        }
    }
}

static int keep_unsynced(chat *self, const char *state, cubby_value *message, const char *cursor,
                         cubby_error *error) {
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(self->host->database, DATABASE_UNSYNCED, &transaction, error));
    CUBBY_TRY(group_keep(self, state, message, error));
    CUBBY_TRY(host_set_cursor(self->host, self->name.account, cursor, error));
    return database_commit(&transaction, error);
}

int group_overhear(chat *self, const host_message *given, cubby_value *message,
                   cubby_error *error) {
    if ((is_blank(given->text) && !given->pieces && cubby_count(given->attachments) == 0) ||
        is_kept(self, given->id)) {
        return host_set_cursor(self->host, self->name.account, given->cursor, error);
    }
    CUBBY_TRY(keep_unsynced(self, TALK_UNSEEN, message, given->cursor, error));
    if (group_has_sent(self, given->reply_to)) {
        take_up_replies(self, given->reply_to);
    }
    return 0;
}

void group_note_sent(chat *self, const char *id) {
    if (!keeps_talk(self) || !id[0] || group_has_sent(self, id)) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *message = CUBBY_OBJECT_OF({"id", cubby_string(id)});
    if (keep_unsynced(self, TALK_OWN, message, NULL, NULL) == 0) {
        take_up_replies(self, id);
    }
}
