/* A line's `seq` is the last one's plus its size. So every process can tell from one number when a
 * sixteenth of the limit has been written, and only then looks at the rest. */
#include "tools/host/store/log_lines.h"

#include "tools/host/store/address.h"

#include <cubby/encoding.h>
#include <cubby/wait.h>

#define PARTS 16
#define ROW_BYTES 200 /* What a row has beside its entry and its ids, with a usual result. */

#define OF_CHAT " chat = :chat AND account IS :account"

static int drop_oldest(database *database, const cubby_value *chat, int64_t kept_bytes,
                       cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *parameters = cubby_value_copy(chat), *last = NULL;
    cubby_object_set_take(parameters, "kept", cubby_int(kept_bytes));
    AUTO_TRANSACTION struct database *transaction = NULL;
    CUBBY_TRY(database_begin(database, DATABASE_UNSYNCED, &transaction, error));
    CUBBY_TRY(database_run_take(
        database,
        "UPDATE log SET sender = NULL, run_id = NULL, job = NULL, result = NULL, bytes = 0,"
        " ended_at_ms = NULL, entry = '{\"kind\":\"dropped\"}' WHERE seq = (SELECT seq FROM"
        " (SELECT seq, sum(bytes) OVER (ORDER BY seq DESC) AS total FROM log WHERE" OF_CHAT ")"
        " WHERE total > :kept ORDER BY seq DESC LIMIT 1) RETURNING seq",
        cubby_value_ref(parameters), &last, error));
    cubby_object_merge(parameters, cubby_at(last, 0));
    CUBBY_TRY(database_run_take(database, "DELETE FROM log WHERE seq < :seq AND" OF_CHAT,
                                cubby_value_ref(parameters), NULL, error));
    return database_commit(&transaction, error);
}

/* Each chat may keep an equal share of what the smaller ones leave. */
int log_lines_trim(database *database, bool local, int64_t max_bytes, cubby_error *error) {
    int64_t room = max_bytes - max_bytes / PARTS;
    CUBBY_AUTO_VALUE cubby_value *chats = NULL;
    CUBBY_TRY(database_run_take(
        database,
        "SELECT chat, account, sum(bytes) AS bytes FROM log WHERE (account IS NULL) = ?"
        " GROUP BY chat, account ORDER BY 3",
        CUBBY_ARRAY_OF(cubby_int(local)), &chats, error));
    for (size_t i = 0; i < cubby_count(chats); i++) {
        int64_t share = room / (int64_t)(cubby_count(chats) - i);
        int64_t bytes = cubby_get_int(cubby_at(chats, i), "bytes", 0);
        CUBBY_TRY(bytes > share ? drop_oldest(database, cubby_at(chats, i), share, error) : 0);
        room -= bytes > share ? share : bytes;
    }
    return 0;
}

int log_lines_add(database *database, const cubby_value *address, const cubby_value *line,
                  int64_t max_bytes, int64_t *seq, cubby_error *error) {
    cubby_value *row = address_with_take(address, cubby_value_copy(line));
    cubby_object_set_take(row, "entry", cubby_json_string(cubby_get(line, "entry")));
    int64_t bytes = ROW_BYTES + (int64_t)(cubby_get_text(row, "entry").size +
                                          cubby_get_text(row, "sender").size +
                                          3 * cubby_get_text(row, "launcher").size);
    cubby_object_set_take(row, "bytes", cubby_int(bytes));
    cubby_object_set_take(row, "at_ms", cubby_int(cubby_epoch_ms()));
    CUBBY_AUTO_VALUE cubby_value *added = NULL;
    CUBBY_TRY(database_run_unsynced_take(
        database,
        "INSERT INTO log VALUES (ifnull((SELECT max(seq) FROM log), 0) + :bytes, :at_ms, :account,"
        " :chat, :is_group, :launcher, :sender, :run_id, :job, :bytes, NULL, NULL, :entry)"
        " RETURNING seq",
        row, &added, error));
    *seq = cubby_get_int(cubby_at(added, 0), "seq", 0);
    int64_t part = max_bytes / PARTS;
    bool is_due = *seq >= max_bytes - part && *seq / part != (*seq - bytes) / part;
    return is_due ? log_lines_trim(database, !address_chat(address).account, max_bytes, error) : 0;
}

int log_lines_end(database *database, const cubby_value *address, const cubby_value *which,
                  const cubby_value *result, bool is_final, cubby_error *error) {
#define SET_RESULT "UPDATE log SET result = :result, ended_at_ms = :ended WHERE ended_at_ms IS NULL"
    cubby_value *change = address_with_take(address, cubby_value_copy(which));
    cubby_object_set_take(change, "result", cubby_json_string(result));
    cubby_object_set_take(change, "ended", is_final ? cubby_int(cubby_epoch_ms()) : NULL);
    return database_run_unsynced_take(
        database,
        cubby_get(which, "seq") ? SET_RESULT " AND seq = :seq AND run_id = :run_id"
                                : SET_RESULT
            " AND seq = (SELECT seq FROM log WHERE job = :job AND" OF_CHAT
            " ORDER BY seq DESC LIMIT 1)",
        change, NULL, error);
}

/* Lines are in the order of time, so this reads no further than the first that stays. */
int log_lines_expire(database *database, int64_t before_ms, cubby_error *error) {
    return database_run_unsynced_take(
        database,
        "DELETE FROM log WHERE seq < ifnull((SELECT seq FROM log WHERE at_ms >= ? ORDER BY seq"
        " LIMIT 1), 1 << 62)",
        CUBBY_ARRAY_OF(cubby_int(before_ms)), NULL, error);
}

static cubby_value *parameters_of(const cubby_value *chat, int64_t place) {
    cubby_value *parameters = cubby_value_copy(chat);
    cubby_object_set_take(parameters, "chat", cubby_value_ref(cubby_get(chat, "id")));
    cubby_object_set_take(parameters, "place", cubby_int(place));
    return parameters;
}

static cubby_value *line_of(const cubby_value *row) {
    CUBBY_AUTO_VALUE cubby_value *entry = NULL, *result = NULL;
    cubby_json_parse(cubby_get_text(row, "entry"), &entry, NULL);
    cubby_json_parse(cubby_get_text(row, "result"), &result, NULL);
    int64_t ended_at_ms = cubby_get_int(row, "ended_at_ms", 0);
    cubby_value *line =
        CUBBY_OBJECT_OF({"at_ms", cubby_value_ref(cubby_get(row, "at_ms"))},
                        {"run_id", cubby_value_ref(cubby_get(row, "run_id"))},
                        {"sender", cubby_value_ref(cubby_get(row, "sender"))},
                        {"ended_at_ms", ended_at_ms ? cubby_int(ended_at_ms) : NULL});
    cubby_object_merge(line, entry);
    cubby_object_merge(line, result);
    return line;
}

int log_lines_read(database *database, const cubby_value *chat, int64_t *place, cubby_value **lines,
                   cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(
        database,
        "SELECT * FROM log WHERE seq > :place AND is_group = :is_group AND" OF_CHAT
        " ORDER BY seq LIMIT 200",
        parameters_of(chat, *place), &rows, error));
    *lines = cubby_array();
    for (size_t i = 0; i < cubby_count(rows); i++) {
        cubby_array_push_take(*lines, line_of(cubby_at(rows, i)));
        *place = cubby_get_int(cubby_at(rows, i), "seq", 0);
    }
    return 0;
}

int64_t log_lines_latest_ms(database *database, const cubby_value *chat) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    database_run_take(database,
                      "SELECT at_ms FROM log WHERE is_group = :is_group AND" OF_CHAT
                      " ORDER BY seq DESC LIMIT 1",
                      parameters_of(chat, 0), &rows, NULL);
    return cubby_get_int(cubby_at(rows, 0), "at_ms", 0);
}
