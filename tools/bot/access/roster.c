/* The table `access`, and the words for what is in it. */
#include "tools/bot/access/roster.h"

#include "system/terminal_text.h"
#include "tools/bot/access/strangers.h"
#include "tools/bot/forget/digest.h"

#include <string.h>

#define MAX_ID_BYTES 1024
#define EVERYBODY "*"

static const char *const stored_as[] = {[STANDING_STRANGER] = "",
                                        [STANDING_DENIED] = "denied",
                                        [STANDING_ALLOWED] = "allowed",
                                        [STANDING_ADMIN] = "admin"};

static bool lists(const cubby_value *ids, const char *id) {
    for (size_t i = 0; i < cubby_count(ids); i++) {
        if (cubby_text_equals(cubby_as_text(cubby_at(ids, i)), id)) {
            return true;
        }
    }
    return false;
}

/* `row` is what is stored for the id, or NULL. */
static standing standing_of(const roster *self, const char *id, const cubby_value *row) {
    standing found = STANDING_ADMIN;
    if (lists(self->account->admins, id)) {
        return found;
    }
    while (found > STANDING_STRANGER &&
           !cubby_text_equals(cubby_get_text(row, "standing"), stored_as[found])) {
        found--;
    }
    return found == STANDING_STRANGER && lists(self->account->allow, id) ? STANDING_ALLOWED : found;
}

/* What stands for an id that has been forgotten. NULL gives null. */
static cubby_value *digest_of(const roster *self, const char *id) {
    if (!id) {
        return cubby_null();
    }
    forgotten_id digest = forgotten_id_of(self->account->name, id);
    return cubby_string(digest.text);
}

#define ROW_OF(id, digest)                                                            \
    "SELECT " id " AS id, standing, name FROM access WHERE account = ?1 AND id = " id \
    " UNION ALL SELECT " id ", standing, name FROM access WHERE account = ?1 AND id = " digest

static int read_row(const roster *self, const char *id, cubby_value **rows, cubby_error *error) {
    return database_run_take(
        self->database, ROW_OF("?2", "?3"),
        CUBBY_ARRAY_OF(cubby_string(self->account->name), cubby_string(id), digest_of(self, id)),
        rows, error);
}

static const cubby_value *row_of(const cubby_value *rows, const char *id) {
    for (size_t i = 0; i < cubby_count(rows); i++) {
        if (cubby_text_equals(cubby_get_text(cubby_at(rows, i), "id"), id)) {
            return cubby_at(rows, i);
        }
    }
    return NULL;
}

/* It is asked at each of a run's calls, so it makes one query. */
int roster_standing(const roster *self, const char *person, const chat_name *chat, standing *found,
                    cubby_error *error) {
    const char *ids[] = {person, chat->later_id, chat->id};
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(
        self->database,
        ROW_OF("?2", "?5") " UNION ALL " ROW_OF("?3", "?6") " UNION ALL " ROW_OF("?4", "?7"),
        CUBBY_ARRAY_OF(cubby_string(self->account->name), cubby_string(ids[0]),
                       cubby_string(ids[1]), cubby_string(ids[2]), digest_of(self, ids[0]),
                       digest_of(self, ids[1]), digest_of(self, ids[2])),
        &rows, error));
    for (size_t i = 0; i < CUBBY_COUNT(ids); i++) {
        *found = ids[i] ? standing_of(self, ids[i], row_of(rows, ids[i])) : STANDING_STRANGER;
        if (*found != STANDING_STRANGER) {
            /* A chat's id among the admins makes none of its members one. */
            *found = i > 0 && *found == STANDING_ADMIN ? STANDING_ALLOWED : *found;
            return 0;
        }
    }
    *found = lists(self->account->allow, EVERYBODY) ? STANDING_ALLOWED : STANDING_STRANGER;
    return 0;
}

int roster_has_admin(const roster *self, bool *has, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(
        self->database, "SELECT 1 FROM access WHERE account = ? AND standing = 'admin' LIMIT 1",
        CUBBY_ARRAY_OF(cubby_string(self->account->name)), &rows, error));
    *has = cubby_count(self->account->admins) + cubby_count(rows) > 0;
    return 0;
}

int roster_set(const roster *self, const char *id, const char *name, standing wanted,
               const char *welcome_in, cubby_error *error) {
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(self->database, DATABASE_SYNCED, &transaction, error));
    CUBBY_TRY(database_run_take(
        self->database,
        "INSERT INTO access VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE"
        " SET standing = ?3, name = coalesce(?4, name),"
        " welcome_in = iif(?3 = 'denied', NULL, coalesce(?5, welcome_in))",
        CUBBY_ARRAY_OF(cubby_string(self->account->name), cubby_string(id),
                       cubby_string(stored_as[wanted]), name_plain(name), cubby_string(welcome_in)),
        NULL, error));
    CUBBY_TRY(database_run_take(
        self->database, "DELETE FROM access WHERE account = ? AND id = ?",
        CUBBY_ARRAY_OF(cubby_string(self->account->name), digest_of(self, id)), NULL, error));
    CUBBY_TRY(strangers_remove(self, id, error));
    return database_commit(&transaction, error);
}

/* The name comes last, so that it cannot pass for the id. */
static void append_who(cubby_buffer *out, const char *id, const char *name) {
    terminal_text_append(out, cubby_text_of(id), false);
    if (name) {
        cubby_buffer_printf(out, " (%s)", name);
    }
}

static int check_id(const platform_type *type, const char *id, cubby_error *error) {
    cubby_text text = cubby_text_of(id);
    if (code_read(text, STRANGER_CODE_LETTERS).text[0]) {
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "nobody waits with that code. A code lasts for an hour: ask them to "
                          "write to the bot again");
    }
    if (strcmp(id, EVERYBODY) == 0) {
        return cubby_fail(error, CUBBY_INVALID,
                          "only `allow` in the bot's file can name everybody");
    }
    if (text.size == 0 || text.size > MAX_ID_BYTES || !cubby_text_is_utf8(text) ||
        strpbrk(id, " \t\r\n,") ||
        (type && !platform_id_fits(type->person_ids, id) &&
         !platform_id_fits(type->chat_ids, id))) {
        return cubby_fail(
            error, CUBBY_INVALID,
            "that is not one code or one id. %s%sIf you have neither, ask them to write "
            "to the bot in private, which gives them a code",
            type ? type->id_help : "", type ? " " : "");
    }
    return 0;
}

static int check_order(const roster *self, const char *id, standing present, roster_order order,
                       cubby_error *error) {
    if (present != STANDING_ADMIN || order.wanted != STANDING_DENIED) {
        return 0;
    }
    if (lists(self->account->admins, id)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the bot's file names this admin. Remove them there, and start the bot "
                          "again");
    }
    return order.from_operator ? 0
                               : cubby_fail(error, CUBBY_INVALID,
                                            "only the operator can let an admin out, with `cubby "
                                            "bot deny` on the bot's machine");
}

int roster_change(const roster *self, roster_order order, cubby_buffer *out, cubby_error *error) {
    static const char *const results[] = {[STANDING_DENIED] = "is now shut out",
                                          [STANDING_ALLOWED] = "may now talk to the bot",
                                          [STANDING_ADMIN] = "is an admin"};
    CUBBY_AUTO_VALUE cubby_value *waiting = NULL, *stored = NULL;
    CUBBY_TRY(strangers_find(self, order.typed, &waiting, error));
    const char *id = cubby_get_string(waiting, "id", order.typed);
    CUBBY_TRY(read_row(self, id, &stored, error));
    CUBBY_TRY(waiting || cubby_count(stored) > 0 ? 0 : check_id(self->account->type, id, error));
    standing present = standing_of(self, id, cubby_at(stored, 0));
    CUBBY_TRY(check_order(self, id, present, order, error));
    const char *name = cubby_get_string(waiting ?: cubby_at(stored, 0), "name", NULL);
    bool stays = present == STANDING_ADMIN && order.wanted != STANDING_DENIED;
    const char *welcome_in =
        order.wanted == STANDING_DENIED ? NULL : cubby_get_string(waiting, "told_in", NULL);
    CUBBY_TRY(stays ? 0 : roster_set(self, id, name, order.wanted, welcome_in, error));
    if (order.id) {
        *order.id = cubby_string(id);
    }
    append_who(out, id, name);
    cubby_buffer_printf(out, " %s.", results[stays ? present : order.wanted]);
    return 0;
}

/* Takes [{id, name, code}]. */
static void append_part(cubby_buffer *out, const char *heading, const cubby_value *rows,
                        size_t max_lines) {
    size_t count = cubby_count(rows);
    cubby_buffer_printf(out, "%s:%s\n", heading, count ? "" : " nobody");
    for (size_t i = 0; i < count && i < max_lines; i++) {
        const cubby_value *row = cubby_at(rows, i);
        const char *code = cubby_get_string(row, "code", NULL);
        cubby_buffer_printf(out, "  %s%s", code ?: "", code ? " " : "");
        append_who(out, cubby_get_string(row, "id", ""), cubby_get_string(row, "name", NULL));
        cubby_buffer_append_string(out, "\n");
    }
    if (count > max_lines) {
        cubby_buffer_printf(out, "  and %zu more, whom `cubby bot people` lists\n",
                            count - max_lines);
    }
}

static void add_listed(cubby_value *by_id, const cubby_value *ids) {
    for (size_t i = 0; i < cubby_count(ids); i++) {
        cubby_object_set_text_take(by_id, cubby_as_text(cubby_at(ids, i)),
                                   CUBBY_OBJECT_OF({"id", cubby_value_ref(cubby_at(ids, i))}));
    }
}

/* One who was forgotten is shown by their id again if the file names them, or they have come back.
 */
static int recognise(const roster *self, cubby_value *by_id, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *known = NULL;
    CUBBY_TRY(database_run_take(self->database,
                                "SELECT sender AS id, name FROM person_names WHERE account = ?1"
                                " UNION ALL SELECT chat, NULL FROM chat_names WHERE account = ?1",
                                CUBBY_ARRAY_OF(cubby_string(self->account->name)), &known, error));
    for (size_t i = 0; i < cubby_count(by_id); i++) {
        cubby_array_push_take(known, cubby_value_ref(cubby_at(by_id, i)));
    }
    for (size_t i = 0; i < cubby_count(known); i++) {
        const char *id = cubby_get_string(cubby_at(known, i), "id", "");
        forgotten_id digest = forgotten_id_of(self->account->name, id);
        if (cubby_get(by_id, digest.text)) {
            cubby_value *row = cubby_value_copy(cubby_get(by_id, digest.text));
            cubby_object_set_take(row, "id", cubby_string(id));
            cubby_object_set_take(row, "name",
                                  name_plain(cubby_get_string(cubby_at(known, i), "name", NULL)));
            cubby_object_remove(by_id, digest.text);
            cubby_object_set_take(by_id, id, row);
        }
    }
    return 0;
}

int roster_append_all(const roster *self, size_t max_lines, cubby_buffer *out, cubby_error *error) {
    static const char *const headings[] = {[STANDING_DENIED] = "Shut out",
                                           [STANDING_ALLOWED] = "Allowed",
                                           [STANDING_ADMIN] = "Admins"};
    CUBBY_AUTO_VALUE cubby_value *stored = NULL, *waiting = NULL, *by_id = cubby_object();
    CUBBY_TRY(database_run_take(self->database,
                                "SELECT id, standing, name FROM access WHERE account = ?",
                                CUBBY_ARRAY_OF(cubby_string(self->account->name)), &stored, error));
    CUBBY_TRY(strangers_list(self, &waiting, error));
    add_listed(by_id, self->account->admins);
    add_listed(by_id, self->account->allow);
    for (size_t i = 0; i < cubby_count(stored); i++) {
        const cubby_value *row = cubby_at(stored, i);
        cubby_object_set_text_take(by_id, cubby_get_text(row, "id"), cubby_value_ref(row));
    }
    CUBBY_TRY(recognise(self, by_id, error));
    for (standing part = STANDING_ADMIN; part > STANDING_STRANGER; part--) {
        CUBBY_AUTO_VALUE cubby_value *rows = cubby_array();
        for (size_t i = 0; i < cubby_count(by_id); i++) {
            if (standing_of(self, cubby_key_at(by_id, i).data, cubby_at(by_id, i)) == part) {
                cubby_array_push_take(rows, cubby_value_ref(cubby_at(by_id, i)));
            }
        }
        append_part(out, headings[part], rows, max_lines);
    }
    append_part(out, "Waiting", waiting, max_lines);
    return 0;
}
