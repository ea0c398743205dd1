/* The tables `inbox`, `unreadable` and `accounts`. */
#include "tools/host/store/inbox.h"

#include "tools/host/store/address.h"

#include <cubby/encoding.h>

#define IDS_KEPT_MS ((int64_t)7 * 86400 * 1000)
#define TOLD_FOR_MS ((int64_t)3600 * 1000)

static int forget_old_ids(database *database, cubby_error *error) {
    return database_run_take(database,
                             "DELETE FROM inbox WHERE seq IN (SELECT seq FROM inbox"
                             " WHERE state = 'done' AND received_at_ms < ? LIMIT 100)",
                             CUBBY_ARRAY_OF(cubby_int(cubby_epoch_ms() - IDS_KEPT_MS)), NULL,
                             error);
}

static const char *id_of(const cubby_value *message) {
    return cubby_get_string(message, message_is_woken(message) ? "wake_id" : "id", NULL);
}

int inbox_add(database *database, const cubby_value *address, cubby_value *message,
              cubby_error *error) {
    /* No other process runs a local message, so none needs its files. */
    CUBBY_AUTO_VALUE cubby_value *kept = cubby_value_copy(message), *rows = NULL;
    if (!address_chat(address).account) {
        cubby_object_remove(kept, "attachments");
    }
    cubby_value *row =
        CUBBY_OBJECT_OF({"id", cubby_string(id_of(message))}, {"now", cubby_int(cubby_epoch_ms())},
                        {"message", cubby_json_string(kept)});
    CUBBY_TRY(database_run_take(
        database,
        "INSERT INTO inbox VALUES (NULL, :launcher, :account, :chat, :thread, :is_group, :holder,"
        " :id, :now, 'waiting', :message) RETURNING seq",
        address_with_take(address, row), &rows, error));
    cubby_object_merge(message, cubby_at(rows, 0));
    return id_of(message) ? forget_old_ids(database, error) : 0;
}

static int run_for(database *database, const char *sql, const cubby_value *message,
                   cubby_error *error) {
    return database_run_take(database, sql, cubby_value_ref(message), NULL, error);
}

int inbox_start(database *database, const cubby_value *messages, cubby_error *error) {
    for (size_t i = 0; i < cubby_count(messages); i++) {
        CUBBY_TRY(run_for(
            database, "UPDATE inbox SET state = 'running' WHERE seq = :seq AND state = 'waiting'",
            cubby_at(messages, i), error));
    }
    return 0;
}

int inbox_close(database *database, const cubby_value *messages, cubby_error *error) {
    for (size_t i = 0; i < cubby_count(messages); i++) {
        const cubby_value *message = cubby_at(messages, i);
        CUBBY_TRY(run_for(database,
                          id_of(message)
                              ? "UPDATE inbox SET state = 'done', message = NULL WHERE seq = :seq"
                              : "DELETE FROM inbox WHERE seq = :seq",
                          message, error));
    }
    return 0;
}

int inbox_rewrite(database *database, const cubby_value *message, cubby_error *error) {
    return database_run_take(
        database, "UPDATE inbox SET message = ? WHERE seq = ? AND state = 'waiting'",
        CUBBY_ARRAY_OF(cubby_json_string(message), cubby_value_ref(cubby_get(message, "seq"))),
        NULL, error);
}

int inbox_open_messages(database *database, const char *launcher, const char *holder,
                        cubby_value **messages, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL, *found = cubby_array();
    CUBBY_TRY(database_run_take(
        database,
        "SELECT seq, state, message FROM inbox"
        " WHERE launcher = ? AND holder = ? AND state <> 'done' ORDER BY seq",
        CUBBY_ARRAY_OF(cubby_string(launcher), cubby_string(holder)), &rows, error));
    for (size_t i = 0; i < cubby_count(rows); i++) {
        const cubby_value *row = cubby_at(rows, i);
        cubby_value *message = NULL;
        CUBBY_TRY(cubby_json_parse(cubby_get_text(row, "message"), &message, error));
        cubby_object_set_take(message, "seq", cubby_value_ref(cubby_get(row, "seq")));
        cubby_object_set_take(
            message, "is_running",
            cubby_bool(cubby_text_equals(cubby_get_text(row, "state"), "running")));
        cubby_array_push_take(found, message);
    }
    *messages = CUBBY_MOVE(found);
    return 0;
}

int inbox_note_unreadable(database *database, const char *launcher, const char *words, bool *told,
                          cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *changed = NULL;
    CUBBY_TRY(database_run_take(
        database,
        "INSERT INTO unreadable VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE"
        " SET words = ?2, told_at_ms = ?3 WHERE words <> ?2 OR abs(?3 - told_at_ms) > ?4"
        " RETURNING 1",
        CUBBY_ARRAY_OF(cubby_string(launcher), cubby_string(words), cubby_int(cubby_epoch_ms()),
                       cubby_int(TOLD_FOR_MS)),
        &changed, error));
    *told = cubby_count(changed) == 0;
    return 0;
}

int inbox_note_readable(database *database, const char *launcher, cubby_error *error) {
    return database_run_take(database, "DELETE FROM unreadable WHERE launcher = ?",
                             CUBBY_ARRAY_OF(cubby_string(launcher)), NULL, error);
}

int inbox_cursor(database *database, const char *account, cubby_value **cursor,
                 cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(database, "SELECT cursor FROM accounts WHERE name = ?",
                                CUBBY_ARRAY_OF(cubby_string(account)), &rows, error));
    *cursor = cubby_value_ref(cubby_get(cubby_at(rows, 0), "cursor"));
    return 0;
}

int inbox_set_cursor(database *database, const char *account, const char *cursor,
                     cubby_error *error) {
    return database_run_unsynced_take(database, "REPLACE INTO accounts VALUES (?, ?)",
                                      CUBBY_ARRAY_OF(cubby_string(account), cubby_string(cursor)),
                                      NULL, error);
}

int inbox_adopt(database *database, const cubby_value *address, const char *dead_holder,
                cubby_error *error) {
    return database_run_take(
        database,
        "UPDATE inbox SET holder = :holder WHERE launcher = :launcher AND holder = :dead"
        " AND state <> 'done'",
        address_with_take(address, CUBBY_OBJECT_OF({"dead", cubby_string(dead_holder)})), NULL,
        error);
}
