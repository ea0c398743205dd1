/* Takes up what a process left when it died or closed. A message that was running is never run
 * again: its user is told. One that was waiting gets its turn, unless it is a local one, whose
 * settings and files went with its process. */
#include "tools/host/internal.h"
#include "tools/host/store/claim.h"
#include "tools/host/store/inbox.h"
#include "tools/host/store/outbox.h"

#define QUOTED_CHARS 60

#define LEFT_BEHIND(which)                                                        \
    "SELECT launcher, account, chat, thread, is_group, holder FROM inbox"         \
    " WHERE state <> 'done' AND " which " AND holder <> ?2"                       \
    " UNION SELECT launcher, account, chat, thread, is_group, holder FROM outbox" \
    " WHERE folder IS NULL AND " which " AND holder <> ?2"

static cubby_value *describe(const cubby_value *message) {
    cubby_text words = cubby_get_text(message, "text");
    cubby_text name = cubby_get_text(cubby_at(cubby_get(message, "attachments"), 0), "name");
    cubby_text text = words.size > 0 ? words : name;
    cubby_text head = cubby_text_head_chars(text, QUOTED_CHARS);
    return text.size == 0
               ? cubby_string("a message with no text")
               : cubby_string_printf("%s\"%.*s%s\"", words.size > 0 ? "" : "the file ",
                                     (int)head.size, head.data, head.size < text.size ? "..." : "");
}

static cubby_value *notice_for(const chat *self, const cubby_value *message, size_t others) {
    if (message_is_woken(message)) {
        return wake_notice(self, message,
                           "Cubby was stopped before it could answer. Ask if you still need that.");
    }
    CUBBY_AUTO_VALUE cubby_value *which = describe(message);
    CUBBY_AUTO_VALUE cubby_value *more =
        others == 0 ? NULL : cubby_string_printf(" and %zu more of your messages", others);
    CUBBY_AUTO_VALUE cubby_value *words =
        cubby_string_printf("Cubby was stopped before it answered %s%s. %s",
                            cubby_as_text(which).data, cubby_as_text(more).data,
                            cubby_get_bool(message, "is_running", false)
                                ? "Some of the work may have been done, so it was not run again."
                                : "It was not run.");
    return replies_of(self, REPLY_NOTICE, NULL, message, cubby_as_text(words));
}

/* On a network, an album and the words that steered its turn get one notice between them. */
static int tell(const chat *self, const cubby_value *messages, cubby_error *error) {
    for (size_t first = 0, end; first < cubby_count(messages); first = end) {
        const cubby_value *message = cubby_at(messages, first);
        end = first + 1;
        while (!chat_is_local(self) && end < cubby_count(messages) && !message_is_woken(message) &&
               !message_is_woken(cubby_at(messages, end)) &&
               cubby_value_equals(cubby_get(cubby_at(messages, end), "sender"),
                                  cubby_get(message, "sender"))) {
            end++;
        }
        CUBBY_AUTO_VALUE cubby_value *notice = notice_for(self, message, end - first - 1);
        CUBBY_TRY(outbox_add(self->host->database, self->address, notice, error));
    }
    return 0;
}

/* Not synced: what a power cut undoes is done again at the next start. */
static int adopt(chat *self, const char *holder, cubby_value *waiting, cubby_error *error) {
    database *tables = self->host->database;
    CUBBY_AUTO_VALUE cubby_value *messages = NULL, *told = cubby_array();
    CUBBY_LOCK(&self->sender.lock);
    self->sender.drafts.has_stale = !chat_is_local(self);
    /* So that the typing which the last process may have left is ended. */
    self->sender.shows_typing = !chat_is_local(self) && chat_platform(self)->show_typing;
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, DATABASE_UNSYNCED, &transaction, error));
    CUBBY_TRY(outbox_adopt(tables, self->address, holder, error));
    CUBBY_TRY(inbox_open_messages(tables, self->launcher, holder, &messages, error));
    for (size_t i = 0; i < cubby_count(messages); i++) {
        const cubby_value *message = cubby_at(messages, i);
        bool is_cut = chat_is_local(self) || cubby_get_bool(message, "is_running", false);
        cubby_array_push_take(is_cut ? told : waiting, cubby_value_ref(message));
    }
    CUBBY_TRY(tell(self, told, error));
    CUBBY_TRY(inbox_close(tables, told, error));
    CUBBY_TRY(inbox_adopt(tables, self->address, holder, error));
    return database_commit(&transaction, error);
}

static int resume_all(host *host, const char *sql, const char *which, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *left = NULL;
    CUBBY_TRY(database_run_take(host->database, sql,
                                CUBBY_ARRAY_OF(cubby_string(which), cubby_string(host->holder)),
                                &left, error));
    for (size_t i = 0; i < cubby_count(left); i++) {
        chat_name name = address_chat(cubby_at(left, i));
        const char *holder = cubby_get_string(cubby_at(left, i), "holder", "");

        /* Any other account's claim shows that its earlier holders are gone. */
        CUBBY_AUTO_CLOSE int claim = -1;
        if (!name.account && claim_take(host->folder_fd, holder, &claim, NULL) < 0) {
            continue;
        }
        AUTO_CHAT chat *self = NULL;
        CUBBY_AUTO_VALUE cubby_value *waiting = cubby_array();
        CUBBY_TRY(chat_hold(host, &name, &self, error));
        CUBBY_TRY(adopt(self, holder, waiting, error));
        sender_send(self, NULL);
        queue_restore(self, waiting);
    }
    return 0;
}

int accounts_resume(host *host, cubby_error *error) {
    for (size_t i = 1; i < host->chats.account_count; i++) {
        const char *name = host->chats.accounts[i].given.name;
        CUBBY_TRY(resume_all(host, LEFT_BEHIND("account = ?1"), name, error));
    }
    return 0;
}

int host_chat_resume(host *host, const chat_name *name, bool collect, cubby_error *error) {
    AUTO_CHAT chat *self = NULL;
    CUBBY_TRY(chat_hold(host, name, &self, error));
    int code = jobs_resume_local(host, self->launcher, error)
                   ?: resume_all(host, LEFT_BEHIND("launcher = ?1"), self->launcher, error);
    return chat_deliver_waiting(self, NULL, collect, error) ?: code;
}
