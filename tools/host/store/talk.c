/* The table `talk`. */
#include "tools/host/store/talk.h"

#include "tools/host/host.h"
#include "tools/host/store/address.h"

#include <cubby/encoding.h>
#include <string.h>

#define KEPT_MS ((int64_t)7 * 86400 * 1000)
#define MAX_NAME_BYTES 200
#define MAX_FILE_BYTES 4000 /* Of an attachment as JSON. */

/* A chat keeps so many rows of each kind, so that chatter pushes out no file. */
#define MAX_ROWS_OF_KIND 200
#define MAX_ROWS 20000
#define COUNT_EVERY_ROWS 256

#define SELECT_ROWS                                                                                \
    "SELECT seq, message_id AS id, at_ms, state, sender, sender_name, album, reply_to, text, file" \
    " FROM talk WHERE at_ms >= :since AND "
#define OVERHEARD "state IN ('" TALK_UNSEEN "', '" TALK_SEEN "')"

cubby_value *talk_cut(cubby_text text, size_t max_bytes) {
    cubby_text head = cubby_text_head_bytes(text, max_bytes);
    cubby_buffer cut = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(&cut, head);
    cubby_buffer_append_string(&cut, head.size < text.size ? " [the rest is left out]" : "");
    return cubby_string_take(&cut);
}

static cubby_value *parameters_take(const cubby_value *address, cubby_value *more) {
    cubby_object_set_take(more, "since", cubby_int(cubby_epoch_ms() - KEPT_MS));
    return address_with_take(address, more);
}

static int forget(database *database, const cubby_value *row, int64_t seq, cubby_error *error) {
    static const char *const statements[] = {
        "DELETE FROM talk WHERE at_ms < :since",
        "DELETE FROM talk WHERE seq IN (SELECT seq FROM talk WHERE launcher = :launcher"
        " AND kind = :kind ORDER BY seq DESC LIMIT -1 OFFSET :of_kind)",
        "DELETE FROM talk WHERE seq <= (SELECT seq FROM talk ORDER BY seq DESC LIMIT 1"
        " OFFSET :in_all)"};
    size_t count = CUBBY_COUNT(statements) - (seq % COUNT_EVERY_ROWS != 0);
    for (size_t i = 0; i < count; i++) {
        CUBBY_TRY(database_run_take(database, statements[i], cubby_value_ref(row), NULL, error));
    }
    return 0;
}

/* One that is too long to keep is still known by its name. */
static cubby_value *file_json(const cubby_value *file) {
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(file);
    CUBBY_AUTO_VALUE cubby_value *name =
        CUBBY_OBJECT_OF({"name", cubby_value_ref(cubby_get(file, "name"))});
    return cubby_as_text(json).size <= MAX_FILE_BYTES ? CUBBY_MOVE(json) : cubby_json_string(name);
}

static cubby_value *row_of(const cubby_value *message, const char *state, size_t index) {
    const cubby_value *file = cubby_at(cubby_get(message, "attachments"), index);
    cubby_text name = cubby_text_head_bytes(cubby_get_text(message, "sender_name"), MAX_NAME_BYTES);
    const char *kind = strcmp(state, TALK_OWN) == 0 ? "own" : file ? "file" : "words";
    cubby_value *row = cubby_value_copy(message);
    CUBBY_AUTO_VALUE cubby_value *columns = CUBBY_OBJECT_OF(
        {"at_ms", cubby_int(cubby_get_int(message, "sent_at_ms", cubby_epoch_ms()))},
        {"state", cubby_string(state)}, {"kind", cubby_string(kind)},
        {"sender_name", name.size ? cubby_string_text(name) : cubby_null()},
        {"text", talk_cut(index == 0 ? cubby_get_text(message, "text") : cubby_text_of(""),
                          TALK_MAX_TEXT_BYTES)},
        {"file", file ? file_json(file) : cubby_null()}, {"of_kind", cubby_int(MAX_ROWS_OF_KIND)},
        {"in_all", cubby_int(MAX_ROWS - COUNT_EVERY_ROWS)});
    cubby_object_merge(row, columns);
    return row;
}

/* All that the bot sends follows a message of the inbox, but for the word that a chat is forgotten.
 */
static bool is_forgotten(database *database, const cubby_value *address) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    return database_run_take(
               database,
               "SELECT 1 FROM inbox WHERE launcher = :launcher AND message_id NOT NULL"
               " UNION ALL SELECT 1 FROM talk WHERE launcher = :launcher"
               " UNION ALL SELECT 1 FROM outbox WHERE launcher = :launcher LIMIT 1",
               cubby_value_ref(address), &rows, NULL) == 0 &&
           cubby_count(rows) == 0;
}

int talk_add(database *database, const cubby_value *address, const char *state,
             const cubby_value *message, int64_t *seq, cubby_error *error) {
    if (strcmp(state, TALK_OWN) == 0 && is_forgotten(database, address)) {
        return 0;
    }
    CUBBY_TRY(database_run_take(
        database, "DELETE FROM talk WHERE account = :account AND chat = :chat AND message_id = :id",
        address_with_take(address, cubby_value_copy(message)), NULL, error));
    size_t files = cubby_count(cubby_get(message, "attachments"));
    for (size_t i = 0; i == 0 || (i < files && i < HOST_MAX_ATTACHMENTS); i++) {
        CUBBY_AUTO_VALUE cubby_value *row = parameters_take(address, row_of(message, state, i));
        CUBBY_AUTO_VALUE cubby_value *added = NULL;
        CUBBY_TRY(database_run_take(
            database,
            "INSERT INTO talk VALUES (NULL, :launcher, :account, :chat, :id, :at_ms, :kind, :state,"
            " :sender, :sender_name, :album, :reply_to, :text, :file) RETURNING seq",
            cubby_value_ref(row), &added, error));
        int64_t number = cubby_get_int(cubby_at(added, 0), "seq", 0);
        *seq = i == 0 ? number : *seq;
        CUBBY_TRY(forget(database, row, number, error));
    }
    return 0;
}

int talk_change(database *database, const cubby_value *address, const char *id,
                const cubby_value *words, cubby_error *error) {
#define OF_MESSAGE " FROM talk WHERE account = :account AND chat = :chat AND message_id = :id"
    cubby_value *change = CUBBY_OBJECT_OF(
        {"id", cubby_string(id)}, {"sender", cubby_value_ref(cubby_get(words, "sender"))},
        {"text", talk_cut(cubby_get_text(words, "text"), TALK_MAX_TEXT_BYTES)});
    return database_run_take(database,
                             words ? "UPDATE talk SET text = :text WHERE sender = :sender"
                                     " AND seq = (SELECT min(seq)" OF_MESSAGE ")"
                                   : "DELETE" OF_MESSAGE " AND kind <> 'own'",
                             address_with_take(address, change), NULL, error);
}

int talk_set_state(database *database, const cubby_value *rows, const char *state,
                   cubby_error *error) {
    for (size_t i = 0; i < cubby_count(rows); i++) {
        CUBBY_TRY(database_run_unsynced_take(
            database, "UPDATE talk SET state = ? WHERE seq = ?",
            CUBBY_ARRAY_OF(cubby_string(state),
                           cubby_value_ref(cubby_get(cubby_at(rows, i), "seq"))),
            NULL, error));
    }
    return 0;
}

int talk_set_seen(database *database, const cubby_value *address, int64_t seq, cubby_error *error) {
    return database_run_unsynced_take(
        database,
        "UPDATE talk SET state = '" TALK_SEEN "' WHERE launcher = :launcher AND seq < :seq"
        " AND state = '" TALK_UNSEEN "'",
        address_with_take(address, CUBBY_OBJECT_OF({"seq", cubby_int(seq)})), NULL, error);
}

static cubby_value *select_take(database *database, const char *sql, const cubby_value *address,
                                cubby_value *more) {
    CUBBY_AUTO_VALUE cubby_value *found = NULL;
    database_run_take(database, sql, parameters_take(address, more), &found, NULL);
    cubby_value *rows = cubby_array();
    for (size_t i = 0; i < cubby_count(found); i++) {
        cubby_value *row = cubby_value_copy(cubby_at(found, i)), *file = NULL;
        if (cubby_get_text(row, "file").size > 0) {
            cubby_json_parse(cubby_get_text(row, "file"), &file, NULL);
        }
        cubby_object_set_take(row, "file", file);
        cubby_array_push_take(rows, row);
    }
    return rows;
}

cubby_value *talk_message(database *database, const cubby_value *address, const char *id) {
    return select_take(database,
                       SELECT_ROWS
                       "account = :account AND chat = :chat AND message_id = :id ORDER BY seq",
                       address, CUBBY_OBJECT_OF({"id", cubby_string(id)}));
}

cubby_value *talk_of_sender(database *database, const cubby_value *address, const char *sender,
                            int64_t seq, int64_t limit) {
    return select_take(database,
                       SELECT_ROWS "launcher = :launcher AND sender = :sender AND seq < :seq"
                                   " ORDER BY seq DESC LIMIT :limit",
                       address,
                       CUBBY_OBJECT_OF({"sender", cubby_string(sender)}, {"seq", cubby_int(seq)},
                                       {"limit", cubby_int(limit)}));
}

cubby_value *talk_replies(database *database, const cubby_value *address, const char *id) {
    return select_take(database,
                       SELECT_ROWS "launcher = :launcher AND reply_to = :id AND " OVERHEARD
                                   " GROUP BY message_id ORDER BY seq",
                       address, CUBBY_OBJECT_OF({"id", cubby_string(id)}));
}

cubby_value *talk_unseen(database *database, const cubby_value *address, int64_t seq) {
    return select_take(database,
                       SELECT_ROWS "launcher = :launcher AND seq < :seq"
                                   " AND state = '" TALK_UNSEEN "' ORDER BY seq DESC",
                       address, CUBBY_OBJECT_OF({"seq", cubby_int(seq)}));
}

cubby_value *talk_files(database *database, const cubby_value *address, bool all, int64_t limit) {
    return select_take(database,
                       SELECT_ROWS "launcher = :launcher AND kind = 'file' AND (:all OR " OVERHEARD
                                   ") ORDER BY seq DESC LIMIT :limit",
                       address,
                       CUBBY_OBJECT_OF({"all", cubby_int(all)}, {"limit", cubby_int(limit)}));
}

cubby_value *talk_join(const cubby_value *rows) {
    if (cubby_count(rows) == 0) {
        return NULL;
    }
    cubby_value *message = cubby_value_copy(cubby_at(rows, 0)), *files = cubby_array();
    for (size_t i = 0; i < cubby_count(rows); i++) {
        const cubby_value *file = cubby_get(cubby_at(rows, i), "file");
        if (cubby_value_is(file, CUBBY_OBJECT)) {
            cubby_array_push_take(files, cubby_value_ref(file));
        }
    }
    cubby_object_set_take(message, "sent_at_ms", cubby_value_ref(cubby_get(message, "at_ms")));
    cubby_object_set_take(message, "attachments", files);
    return message;
}
