/* Commands that run as they come. They take no thread, no place in a queue and no sync, so a
 * stranger's costs little, and a stop works when all queues are full. */
#include "tools/host/internal.h"
#include "tools/host/store/inbox.h"
#include "tools/host/store/outbox.h"

static int check_new(chat *self, const char *id, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *known = NULL;
    CUBBY_TRY(database_run_take(
        self->host->database, "SELECT 1 FROM inbox WHERE launcher = ? AND message_id = ?",
        CUBBY_ARRAY_OF(cubby_string(self->launcher), cubby_string(id)), &known, error));
    return cubby_count(known) ? cubby_fail(error, CUBBY_EXISTS, "the message came before") : 0;
}

static int store_reply(chat *self, const host_message *given, cubby_text text, cubby_error *error) {
    database *tables = self->host->database;
    CUBBY_AUTO_VALUE cubby_value *message = CUBBY_OBJECT_OF(
        {"id", cubby_string(given->id)}, {"sender", cubby_string(host_message_sender(given))});
    CUBBY_AUTO_VALUE cubby_value *replies = replies_of(self, REPLY_NOTICE, NULL, message, text);
    int64_t unsent = 0;
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, DATABASE_UNSYNCED, &transaction, error));
    CUBBY_TRY(outbox_count(tables, self->address, &unsent, error));
    CUBBY_TRY(inbox_add(tables, self->address, message, error));
    CUBBY_AUTO_VALUE cubby_value *done = CUBBY_ARRAY_OF(cubby_value_ref(message));
    CUBBY_TRY(chat_store_finish(self, done, unsent < MAX_UNSENT_IN_CHAT ? replies : NULL, error));
    return database_commit(&transaction, error);
}

int at_once_run(chat *self, const host_message *given, cubby_error *error) {
    const host_options *options = &self->host->options;
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(check_new(self, given->id, error));
    CUBBY_TRY(options->policy.run_command(options->user, self->host, given, &reply, error));
    if (reply) {
        CUBBY_TRY(store_reply(self, given, cubby_as_text(reply), error));
        sender_send(self, NULL);
    }
    return host_set_cursor(self->host, self->name.account, given->cursor, error);
}
