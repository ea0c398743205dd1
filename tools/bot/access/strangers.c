/* The table `strangers`. */
#include "tools/bot/access/strangers.h"

#include <ctype.h>

#define MAX_NAME_CHARS 40

/* Either way, so that a clock that was set back keeps no code alive. */
#define LIVE "account = :account AND abs(:now - came_at_ms) < :life"

static bool is_plain(uint32_t point) {
    bool is_control = point <= 0xA0 || (point >= 0x2000 && point <= 0x206F) || point == 0x61C;
    bool is_dot = point == 0x3002 || point == 0xFF0E || point == 0xFF61; /* As in a link. */
    return point < 0x80 ? isalnum((int)point) || point == '-' || point == '\''
                        : !is_control && !is_dot;
}

cubby_value *name_plain(const char *name) {
    CUBBY_AUTO_BUFFER cubby_buffer plain = cubby_buffer_init(4 * MAX_NAME_CHARS);
    for (cubby_text rest = cubby_text_head_chars(cubby_text_of(name), MAX_NAME_CHARS); rest.size;) {
        const char *from = rest.data;
        if (is_plain(cubby_text_next(&rest))) {
            cubby_buffer_append_utf8(&plain, (cubby_text){from, (size_t)(rest.data - from)});
        } else if (!cubby_text_ends_with(cubby_buffer_text(&plain), " ")) {
            cubby_buffer_append_string(&plain, " ");
        }
    }
    cubby_text trimmed = cubby_text_trim(cubby_buffer_text(&plain));
    return trimmed.size > 0 ? cubby_string_text(trimmed) : cubby_null();
}

static int run_take(const roster *self, const char *sql, cubby_value *more, cubby_value **rows,
                    cubby_error *error) {
    cubby_object_set_take(more, "account", cubby_string(self->account->name));
    cubby_object_set_take(more, "now", cubby_int(cubby_epoch_ms()));
    cubby_object_set_take(more, "life", cubby_int(CODE_LIFE_MS));
    return database_run_unsynced_take(self->database, sql, more, rows, error);
}

static int first_take(const roster *self, const char *sql, cubby_value *more, cubby_value **row,
                      cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(run_take(self, sql, more, &rows, error));
    *row = cubby_count(rows) > 0 ? cubby_value_ref(cubby_at(rows, 0)) : NULL;
    return 0;
}

static int make_room(const roster *self, cubby_error *error) {
    return run_take(self,
                    "DELETE FROM strangers WHERE account = :account AND id NOT IN"
                    " (SELECT id FROM strangers WHERE " LIVE
                    " ORDER BY tellings + joins > 0 DESC, came_at_ms DESC LIMIT :kept)",
                    CUBBY_OBJECT_OF({"kept", cubby_int(MAX_STRANGERS - 1)}), NULL, error);
}

int strangers_note(const roster *self, const char *id, const char *name, cubby_value **row,
                   cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *known = NULL, *plain = name_plain(name);
    CUBBY_TRY(first_take(self, "SELECT * FROM strangers WHERE id = :id AND " LIVE,
                         CUBBY_OBJECT_OF({"id", cubby_string(id)}), &known, error));
    /* An invitation brings no name. */
    if (known && (cubby_get_string(known, "name", NULL) || cubby_value_is(plain, CUBBY_NULL))) {
        *row = CUBBY_MOVE(known);
        return 0;
    }
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(self->database, DATABASE_UNSYNCED, &transaction, error));
    CUBBY_TRY(known ? 0 : make_room(self, error));
    pairing_code code = code_new(STRANGER_CODE_LETTERS);
    CUBBY_TRY(first_take(self,
                         "INSERT INTO strangers (account, id, name, code, came_at_ms)"
                         " VALUES (:account, :id, :name, :code, :now)"
                         " ON CONFLICT DO UPDATE SET name = :name RETURNING *",
                         CUBBY_OBJECT_OF({"id", cubby_string(id)}, {"name", CUBBY_MOVE(plain)},
                                         {"code", cubby_string(code.text)}),
                         row, error));
    return database_commit(&transaction, error);
}

int strangers_count(const roster *self, const char *id, const char *told_in, cubby_error *error) {
    return run_take(self,
                    "UPDATE strangers SET told_in = coalesce(:chat, told_in),"
                    " tellings = tellings + (:chat NOT NULL), joins = joins + (:chat IS NULL)"
                    " WHERE account = :account AND id = :id",
                    CUBBY_OBJECT_OF({"id", cubby_string(id)}, {"chat", cubby_string(told_in)}),
                    NULL, error);
}

int strangers_find(const roster *self, const char *typed, cubby_value **row, cubby_error *error) {
    pairing_code code = code_read(cubby_text_of(typed), STRANGER_CODE_LETTERS);
    return first_take(
        self, "SELECT * FROM strangers WHERE (id = :id OR code = :code) AND " LIVE,
        CUBBY_OBJECT_OF({"id", cubby_string(typed)}, {"code", cubby_string(code.text)}), row,
        error);
}

int strangers_list(const roster *self, cubby_value **rows, cubby_error *error) {
    return run_take(self, "SELECT * FROM strangers WHERE " LIVE " ORDER BY came_at_ms DESC",
                    cubby_object(), rows, error);
}

int strangers_remove(const roster *self, const char *id, cubby_error *error) {
    return run_take(self, "DELETE FROM strangers WHERE account = :account AND id = :id",
                    CUBBY_OBJECT_OF({"id", cubby_string(id)}), NULL, error);
}
