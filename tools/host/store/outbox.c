/* The table `outbox`. */
#include "tools/host/store/outbox.h"

#include "tools/host/store/address.h"

#define HELD "launcher = :launcher AND holder = :holder"
#define TO_SEND HELD " AND folder IS NULL AND kind <> 'draft'"

int outbox_add(database *database, const cubby_value *address, const cubby_value *replies,
               cubby_error *error) {
    if (cubby_value_failed(replies)) {
        return cubby_fail_memory(error);
    }
    for (size_t i = 0; i < cubby_count(replies); i++) {
        CUBBY_TRY(database_run_take(
            database,
            "INSERT INTO outbox (id, launcher, account, chat, thread, is_group, holder, run_id,"
            " kind, asker, reply_to, made_at_ms, text, name, type, size, sha256, spool, folder,"
            " markup, replaces)"
            " VALUES (:id, :launcher, :account, :chat, :thread, :is_group, :holder, :run_id, :kind,"
            " :asker, :reply_to, :made_at_ms, :text, :name, :type, :size, :sha256, :spool, "
            ":folder, :markup, :replaces)",
            address_with_take(address, cubby_value_copy(cubby_at(replies, i))), NULL, error));
    }
    return 0;
}

static cubby_value *with_take(const cubby_value *address, const char *key, cubby_value *value) {
    return address_with_take(address, CUBBY_OBJECT_OF({key, value}));
}

static int select_one_take(database *database, const char *sql, cubby_value *parameters,
                           cubby_value **row, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(database, sql, parameters, &rows, error));
    *row = cubby_count(rows) ? cubby_value_copy(cubby_at(rows, 0)) : NULL;
    return 0;
}

int outbox_next(database *database, const cubby_value *address, int64_t after_seq,
                cubby_value **row, cubby_error *error) {
    return select_one_take(
        database, "SELECT * FROM outbox WHERE " TO_SEND " AND seq > :seq ORDER BY seq LIMIT 1",
        with_take(address, "seq", cubby_int(after_seq)), row, error);
}

int outbox_stale_draft(database *database, const cubby_value *address, const char *live_id,
                       cubby_value **row, cubby_error *error) {
    return select_one_take(database,
                           "SELECT * FROM outbox WHERE " HELD " AND kind = 'draft' AND id <> :id"
                           " ORDER BY seq LIMIT 1",
                           with_take(address, "id", cubby_string(live_id)), row, error);
}

int outbox_update_draft(database *database, const cubby_value *draft, bool is_gone,
                        cubby_error *error) {
    return database_run_unsynced_take(
        database,
        is_gone
            ? "DELETE FROM outbox WHERE id = :id"
            : "UPDATE outbox SET replaces = :replaces, tries = ifnull(:tries, 0) WHERE id = :id",
        cubby_value_ref(draft), NULL, error);
}

int outbox_remove_through(database *database, const cubby_value *address, int64_t seq,
                          cubby_error *error) {
    return database_run_unsynced_take(database,
                                      "DELETE FROM outbox WHERE " TO_SEND " AND seq <= :seq",
                                      with_take(address, "seq", cubby_int(seq)), NULL, error);
}

int outbox_update(database *database, const cubby_value *row, cubby_error *error) {
    return database_run_unsynced_take(
        database,
        "UPDATE outbox SET tries = :tries, retry_at_ms = :retry_at_ms, replaces = :replaces,"
        " id = :id, kind = :kind, name = :name, type = :type, text = :text, markup = :markup,"
        " max_text = :max_text WHERE seq = :seq",
        cubby_value_ref(row), NULL, error);
}

int outbox_adopt(database *database, const cubby_value *address, const char *dead_holder,
                 cubby_error *error) {
    CUBBY_TRY(database_run_unsynced_take(
        database,
        "DELETE FROM outbox WHERE launcher = :launcher AND holder = :dead AND kind = 'question'",
        with_take(address, "dead", cubby_string(dead_holder)), NULL, error));
    return database_run_unsynced_take(database,
                                      "UPDATE outbox SET holder = :holder, tries = max(tries, 1)"
                                      " WHERE launcher = :launcher AND holder = :dead",
                                      with_take(address, "dead", cubby_string(dead_holder)), NULL,
                                      error);
}

int outbox_count(database *database, const cubby_value *address, int64_t *count,
                 cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(database, "SELECT count(*) AS count FROM outbox WHERE " TO_SEND,
                                cubby_value_ref(address), &rows, error));
    *count = cubby_get_int(cubby_at(rows, 0), "count", 0);
    return 0;
}
