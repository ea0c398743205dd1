/* Messages that their senders edit or delete. What a turn has taken stays as it was. */
#include "tools/host/internal.h"
#include "tools/host/store/inbox.h"
#include "tools/host/store/talk.h"
#include "tools/host/turn/words.h"

#include <string.h>

#define MAX_EDIT_BYTES (64 << 10) /* More than any platform's message holds. */

/* `words` are an edit's {sender, text, pieces}, or NULL. Gives the message as it now is, if it was
 * in the list. */
static cubby_value *change_in(cubby_value *list, const char *id, const cubby_value *words) {
    for (size_t i = 0; i < cubby_count(list); i++) {
        const cubby_value *one = cubby_at(list, i);
        if (!cubby_text_equals(cubby_get_text(one, "id"), id) || message_is_woken(one) ||
            (words &&
             (cubby_get_bool(one, "is_command", false) ||
              !cubby_value_equals(cubby_get(one, "sender"), cubby_get(words, "sender"))))) {
            continue;
        }
        cubby_value *changed = cubby_value_copy(one);
        if (words) {
            cubby_object_remove(changed, "pieces");
            cubby_object_merge(changed, words);
            cubby_array_set_take(list, i, cubby_value_ref(changed));
        } else {
            cubby_array_remove(list, i, 1);
        }
        return changed;
    }
    return NULL;
}

/* Neither an edit nor a deletion says which thread its message is in. That chat is held, since it
 * may now have nothing left to do. */
static cubby_value *change_waiting(const chat *named, const char *id, const cubby_value *words) {
    host *host = named->host;
    AUTO_CHAT chat *held = NULL;
    CUBBY_LOCK(&host->chats.lock);
    cubby_value *changed = NULL;
    for (chat *one = TAILQ_FIRST(&host->chats.list); one && !changed; one = TAILQ_NEXT(one, link)) {
        if (one->account != named->account || strcmp(one->name.id, named->name.id) != 0) {
            continue;
        }
        changed = change_in(one->queues[TASK_TURN], id, words);
        held = changed ? one : NULL;
    }
    if (held) {
        held->holders++;
        if (!words) {
            shares_count_waiting_locked(held, changed, -1);
        }
        chats_advance_locked(host);
    }
    return changed;
}

static int change(const chat *self, const char *id, const cubby_value *words, cubby_error *error) {
    database *tables = self->host->database;
    CUBBY_AUTO_VALUE cubby_value *changed = change_waiting(self, id, words);
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(
        database_begin(tables, changed ? DATABASE_SYNCED : DATABASE_UNSYNCED, &transaction, error));
    if (changed) {
        CUBBY_AUTO_VALUE cubby_value *gone = CUBBY_ARRAY_OF(cubby_value_ref(changed));
        CUBBY_TRY(words ? inbox_rewrite(tables, changed, error) : inbox_close(tables, gone, error));
    }
    CUBBY_AUTO_VALUE cubby_value *shown = words ? words_of(words) : NULL;
    CUBBY_TRY(talk_change(tables, self->address, id, shown, error));
    return database_commit(&transaction, error);
}

int host_message_edited(host *host, const host_message *message, cubby_error *error) {
    AUTO_CHAT chat *self = NULL;
    CUBBY_TRY(chat_hold(host, &message->chat, &self, error));
    host_message heard = *message;
    heard.chat = self->name;
    const host_options *options = &host->options;
    if (message->unreadable || message->text.size > MAX_EDIT_BYTES ||
        (options->policy.route && options->policy.route(options->user, &heard) != HOST_TO_AGENT)) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *words =
        CUBBY_OBJECT_OF({"sender", cubby_string(message->sender ?: self->name.id)},
                        {"text", cubby_string_text(message->text)},
                        {"pieces", message->pieces ? cubby_value_ref(message->pieces) : NULL});
    return change(self, message->id, words, error);
}

int host_message_deleted(host *host, const chat_name *name, const char *id, cubby_error *error) {
    AUTO_CHAT chat *self = NULL;
    CUBBY_TRY(chat_hold(host, name, &self, error));
    return change(self, id, NULL, error);
}
