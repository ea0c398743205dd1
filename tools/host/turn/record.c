/* What a turn stores, and when that is synced. A commit outlives its process at once, so a sync is
 * only for a power cut, and a synced commit takes every earlier one with it. */
#include "tools/host/internal.h"
#include "tools/host/store/inbox.h"
#include "tools/host/store/outbox.h"
#include "tools/host/turn/spending.h"

#include <cubby/log.h>

static const char failed[] = "That did not work: the agent broke off before it could answer. "
                             "Some of the work may have been done.";

static int add_input(host_turn *turn, const cubby_value *item, cubby_error *error) {
    const cubby_value *event = cubby_get(item, "event");
    if (!cubby_text_equals(cubby_get_text(event, "event_type"), "message.received")) {
        return 0;
    }
    const cubby_value *id = message_is_woken(turn->message) ? NULL : cubby_get(turn->message, "id");
    CUBBY_AUTO_VALUE cubby_value *message =
        CUBBY_OBJECT_OF({"role", cubby_string("user")}, {"asked_in", cubby_value_ref(id)},
                        {"actor_id", cubby_value_ref(cubby_get_path(item, "actor.actor_id"))},
                        {"content", cubby_value_ref(cubby_get_path(item, "input.contents"))});
    return history_add(turn->host->database, turn->conversation,
                       cubby_get_string(event, "event_id", NULL), message, error);
}

static int store_input(host_turn *turn, const cubby_value *messages, const cubby_value *items,
                       bool is_start, cubby_error *error) {
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(chat_begin_start(turn->chat, messages, &transaction, error));
    CUBBY_TRY(is_start ? spending_open(turn, error) : 0);
    for (size_t i = 0; i < cubby_count(items); i++) {
        CUBBY_TRY(add_input(turn, cubby_at(items, i), error));
    }
    CUBBY_TRY(database_commit(&transaction, error));
    CUBBY_LOCK(&turn->host->lock);
    turn->owes_sync = true;
    return 0;
}

int turn_record_start(host_turn *turn, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *items = CUBBY_ARRAY_OF(cubby_value_ref(turn->context));
    return store_input(turn, turn->unanswered, items, true, error);
}

int turn_record_input(host_turn *turn, const cubby_value *messages, const cubby_value *items,
                      cubby_error *error) {
    return store_input(turn, messages, items, false, error);
}

/* Synced: what the user is told, and the notes that it speaks of, are not forgotten. */
static int store_said(host_turn *turn, const cubby_value *for_history, const cubby_value *replies,
                      const cubby_value *answered, cubby_error *error) {
    database *chats = turn->host->database;
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(chats, DATABASE_SYNCED, &transaction, error));
    CUBBY_TRY(for_history ? history_add(chats, turn->conversation, NULL, for_history, error) : 0);
    CUBBY_TRY(outbox_add(chats, turn->chat->address, replies, error));
    CUBBY_TRY(inbox_close(chats, answered, error));
    return database_commit(&transaction, error);
}

/* Either may be NULL. With both, it is the answer to the turn's messages. */
static void say(host_turn *turn, const cubby_value *for_history, const cubby_value *text) {
    CUBBY_AUTO_VALUE cubby_value *replies =
        replies_of(turn->chat, REPLY_ANSWER, turn->id, turn->message, cubby_as_text(text));
    pthread_mutex_lock(&turn->host->lock);
    CUBBY_AUTO_VALUE cubby_value *answered =
        for_history && text ? cubby_value_copy(turn->unanswered) : NULL;
    if (text) {
        cubby_array_push_take(turn->messages, cubby_value_ref(text));
    }
    turn->owes_sync &= !for_history && cubby_count(replies) == 0;
    pthread_mutex_unlock(&turn->host->lock);

    draft_withdraw(turn);
    cubby_error error;
    bool stored = store_said(turn, for_history, replies, answered, &error) == 0;
    if (!stored) {
        cubby_log(CUBBY_LOG_WARNING, "the answer is not in the history: %s", error.message);
    }
    sender_send(turn->chat, stored ? NULL : replies);
    CUBBY_LOCK(&turn->host->lock);
    turn->owes_sync |= !stored;
    cubby_array_remove(turn->unanswered, 0, stored ? cubby_count(answered) : 0);
}

void turn_record_answer(host_turn *turn, const cubby_value *message) {
    CUBBY_AUTO_VALUE cubby_value *text = turn_is_pipeline(turn) ? message_text(message) : NULL;
    say(turn, message, text);
}

void turn_say(host_turn *turn, const cubby_value *text) {
    say(turn, NULL, text);
}

/* Without this, a later turn's model would not know what was attached, or where it is. */
static int add_imports(host_turn *turn, const cubby_value *facts, cubby_error *error) {
    const cubby_value *imported = cubby_get(facts, "attachments");
    CUBBY_AUTO_VALUE cubby_value *paths = cubby_array();
    for (size_t i = 0; i < cubby_count(imported); i++) {
        cubby_array_push_take(paths, cubby_value_ref(cubby_get(cubby_at(imported, i), "path")));
    }
    CUBBY_AUTO_BUFFER cubby_buffer note = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_string(&note,
                               "Files attached to this message, by their paths in the box: ");
    const char *event_id = cubby_as_string(cubby_get_path(turn->context, "event.event_id"), NULL);
    if (cubby_count(paths) == 0) {
        return 0;
    }
    CUBBY_TRY(cubby_json_write(&note, paths, error));
    return history_annotate(turn->host->database, turn->conversation, event_id,
                            cubby_buffer_text(&note), error);
}

/* Synced only for what the run stored and no answer has synced. A power cut may lose the rest: a
 * count of tokens, and a list of paths. */
static int store_end(host_turn *turn, const cubby_value *outcome, const cubby_value *notice,
                     const cubby_value *done, cubby_error *error) {
    database *chats = turn->host->database;
    CUBBY_AUTO_VALUE cubby_value *facts = host_turn_facts(turn);
    CUBBY_AUTO_VALUE cubby_value *seen = spending_look(turn);
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(chats, turn->owes_sync ? DATABASE_SYNCED : DATABASE_UNSYNCED,
                             &transaction, error));
    CUBBY_TRY(add_imports(turn, facts, error));
    CUBBY_TRY(turn->context
                  ? spending_close(chats, seen, cubby_get_string(outcome, "status", ""), error)
                  : 0);
    CUBBY_TRY(outbox_add(chats, turn->chat->address, notice, error));
    CUBBY_TRY(inbox_close(chats, done, error));
    return database_commit(&transaction, error);
}

/* What the chat is told of a turn that ended without an answer, or NULL. A refusal with no words is
 * one that the chat has just heard. */
static cubby_value *notice_of(const host_turn *turn, cubby_text status) {
    bool is_refused = cubby_text_equals(status, "refused");
    if (!is_refused && !cubby_text_equals(status, "failed")) {
        return NULL;
    }
    const char *words = turn->refusal.code ? turn->refusal.message : failed;
    if (!turn->refusal.code) {
        cubby_log(CUBBY_LOG_WARNING, "a turn of %s failed: %s", turn->chat->launcher,
                  cubby_get_string(turn->failure, "message", ""));
    }
    return words[0] && message_is_woken(turn->message)
               ? wake_notice(turn->chat, turn->message, words)
               : replies_of(turn->chat, REPLY_NOTICE, turn->id, turn->message,
                            cubby_text_of(words));
}

/* A turn that the host's closing cuts stays in the inbox, so the next start deals with it. A local
 * user sees a failure in the outcome. */
void turn_record_end(host_turn *turn, const cubby_value *outcome) {
    bool remote = !chat_is_local(turn->chat);
    bool cut = remote && turn->failure && cubby_cancel_is_set(turn->host->closing);
    CUBBY_AUTO_VALUE cubby_value *notice = remote && !cut && cubby_count(turn->unanswered) > 0
                                               ? notice_of(turn, cubby_get_text(outcome, "status"))
                                               : NULL;
    draft_withdraw(turn);
    cubby_error error;
    bool stored = store_end(turn, outcome, notice, cut ? NULL : turn->unanswered, &error) == 0;
    if (!stored) {
        cubby_log(CUBBY_LOG_WARNING, "the turn's end and its tokens are not stored: %s",
                  error.message);
    }
    if (cubby_count(notice) > 0) {
        sender_send(turn->chat, stored ? NULL : notice);
    }
    draft_end(turn);
}
