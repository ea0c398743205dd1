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

static cubby_value *notice_for(const chat *self, const cubby_value *message) {
    cubby_text text = cubby_get_text(message, "text");
    cubby_text head = cubby_text_head_chars(text, QUOTED_CHARS);
    CUBBY_AUTO_VALUE cubby_value *which =
        text.size == 0 ? cubby_string("a message with no text")
                       : cubby_string_printf("\"%.*s%s\"", (int)head.size, head.data,
                                             head.size < text.size ? "..." : "");
    CUBBY_AUTO_VALUE cubby_value *words = cubby_string_printf(
        "Cubby was stopped before it answered %s. %s", cubby_as_text(which).data,
        cubby_get_bool(message, "is_running", false)
            ? "Some of the work may have been done, so it was not run again."
            : "It was not run.");
    return replies_of(self, REPLY_NOTICE, NULL, message, cubby_as_text(words));
}

/* Not synced: what a power cut undoes is done again at the next start. */
static int adopt(chat *self, const char *holder, cubby_value *waiting, cubby_error *error) {
    database *tables = self->host->database;
    CUBBY_AUTO_VALUE cubby_value *messages = NULL, *told = cubby_array();
    CUBBY_LOCK(&self->sender.lock);
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, DATABASE_UNSYNCED, &transaction, error));
    CUBBY_TRY(outbox_adopt(tables, self->address, holder, error));
    CUBBY_TRY(inbox_open_messages(tables, self->launcher, holder, &messages, error));
    for (size_t i = 0; i < cubby_count(messages); i++) {
        const cubby_value *message = cubby_at(messages, i);
        if (chat_is_local(self) || cubby_get_bool(message, "is_running", false)) {
            CUBBY_AUTO_VALUE cubby_value *notice = notice_for(self, message);
            CUBBY_TRY(outbox_add(tables, self->address, notice, error));
            cubby_array_push_take(told, cubby_value_ref(message));
        } else {
            cubby_array_push_take(waiting, cubby_value_ref(message));
        }
    }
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
    int code = resume_all(host, LEFT_BEHIND("launcher = ?1"), self->launcher, error);
    return chat_deliver_waiting(self, NULL, collect, error) ?: code;
}
