/* The table `box_owners`. */
#include "tools/host/store/box_owners.h"

#include "tools/host/store/id_digest.h"

/* The boxes that one key may lead to, from the most shared to the least. */
enum {
    AS_ASKED,
    IN_COMMON,
    OF_CHAT,
    OF_PERSON,
    CHOICES
};

static cubby_value *name_of(const box_user *user, const char *key, size_t choice) {
    if (choice < OF_CHAT) {
        return cubby_string_printf("%s%s", key, choice == IN_COMMON ? "#common" : "");
    }
    CUBBY_AUTO_VALUE cubby_value *digest =
        id_digest(user->chat->account, user->chat->id, choice == OF_PERSON ? user->sender : NULL);
    return cubby_string_printf("%s#%s-%.12s", key, choice == OF_PERSON ? "person" : "chat",
                               cubby_as_text(digest).data);
}

/* The row of a box that only this user has used. */
static cubby_value *own_row(const box_user *user, const char *name) {
    return CUBBY_OBJECT_OF({"box", id_digest(user->chat->account, name, NULL)},
                           {"only_chat", id_digest(user->chat->account, user->chat->id, name)},
                           {"only_sender", id_digest(user->chat->account, user->sender, name)},
                           {"for_chat", cubby_int(user->for_chat)},
                           {"for_person", cubby_int(user->for_person)},
                           {"last_holder", cubby_string(user->holder)});
}

/* `row` stays NULL if there is none. */
static int read_row(database *database, const char *account, const char *name, cubby_value **row,
                    cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(database, "SELECT * FROM box_owners WHERE box = ?",
                                CUBBY_ARRAY_OF(id_digest(account, name, NULL)), &rows, error));
    *row = cubby_count(rows) > 0 ? cubby_value_ref(cubby_at(rows, 0)) : NULL;
    return 0;
}

static bool is_set(const cubby_value *row, const char *column) {
    return cubby_get_int(row, column, 0) != 0;
}

static bool is_reserved(const cubby_value *row) {
    return is_set(row, "for_chat") || is_set(row, "for_person");
}

static bool is_stale(const char *holder, const cubby_value *row) {
    return is_reserved(row) && !cubby_text_equals(cubby_get_text(row, "last_holder"), holder);
}

/* The row as it would be after this use, or NULL if that would break a reservation. */
static cubby_value *row_after(const box_user *user, const char *name, const cubby_value *row) {
    static const char *const columns[][2] = {{"only_chat", "for_chat"},
                                             {"only_sender", "for_person"}};
    CUBBY_AUTO_VALUE cubby_value *after = own_row(user, name);
    if (is_set(row, "for_person") && !user->is_personal) {
        return NULL;
    }
    for (size_t i = 0; row && i < CUBBY_COUNT(columns); i++) {
        const char *only = columns[i][0], *reserved = columns[i][1];
        if (is_set(row, reserved)) {
            cubby_object_set_take(after, reserved, cubby_int(1));
        }
        if (!cubby_value_equals(cubby_get(row, only), cubby_get(after, only))) {
            if (is_set(after, reserved)) {
                return NULL;
            }
            cubby_object_set_take(after, only, cubby_null());
        }
    }
    if (row) {
        cubby_object_set_take(after, "last_holder", cubby_value_ref(cubby_get(row, "last_holder")));
    }
    return CUBBY_MOVE(after);
}

static bool reserves_more(const cubby_value *row, const cubby_value *after) {
    return is_set(after, "for_chat") != is_set(row, "for_chat") ||
           is_set(after, "for_person") != is_set(row, "for_person");
}

/* Gives 1 if the record of turns, which is older than this table, shows another user. */
static int had_others(database *database, const box_user *user, const char *name,
                      cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(
        database,
        "SELECT 1 FROM turns WHERE reuse_key = ?1 AND instr(launcher, ?2 || ':') = 1 AND"
        " (sender <> ?3 OR substr(launcher, -length(?4) - 1) <> '_' || ?4) LIMIT 1",
        CUBBY_ARRAY_OF(cubby_string(name), cubby_string(user->chat->account),
                       cubby_string(user->for_person ? user->sender : NULL),
                       cubby_string(user->for_chat ? user->chat->id : NULL)),
        &rows, error));
    return cubby_count(rows) > 0;
}

typedef struct choice {
    cubby_value *name, *row, *after;
} choice;

static void choice_clear(choice *self) {
    cubby_value_clear(&self->name);
    cubby_value_clear(&self->row);
    cubby_value_clear(&self->after);
}

/* The user's own reserved box, which has their files, comes before any other. That holds also when
 * they have lost the scope that it was made for. */
static int choose(database *database, const box_user *user, const char *key, size_t count,
                  choice *best, cubby_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (i == IN_COMMON && (user->for_chat || user->for_person)) {
            continue;
        }
        CUBBY_CLEANUP(choice_clear) choice next = {name_of(user, key, i)};
        const char *name = cubby_as_string(next.name, "");
        CUBBY_TRY(read_row(database, user->chat->account, name, &next.row, error));
        bool may_win = !best->name || is_reserved(next.row);
        if (!may_win || !(next.after = row_after(user, name, next.row))) {
            continue;
        }
        int others =
            reserves_more(next.row, next.after) ? had_others(database, user, name, error) : 0;
        CUBBY_TRY(others);
        if (!others) {
            choice_clear(best);
            *best = (choice){CUBBY_MOVE(next.name), CUBBY_MOVE(next.row), CUBBY_MOVE(next.after)};
        }
    }
    return best->name ? 0 : cubby_fail(error, CUBBY_DENIED, "another chat or person uses this box");
}

int box_owners_enter(database *tables, const box_user *user, const char *key, bool exact,
                     cubby_value **name, cubby_error *error) {
    /* A reservation is on disk before the box is given anything. It is made once for a box, and a
     * transaction that changes nothing costs no sync. */
    bool reserves = user->for_chat || user->for_person;
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, reserves ? DATABASE_SYNCED : DATABASE_UNSYNCED, &transaction,
                             error));
    CUBBY_CLEANUP(choice_clear) choice best = {0};
    CUBBY_TRY(choose(tables, user, key, exact ? 1 : CHOICES, &best, error));
    if (!cubby_value_equals(best.row, best.after)) {
        CUBBY_TRY(
            database_run_take(tables,
                              "REPLACE INTO box_owners VALUES (:box, :only_chat, :only_sender,"
                              " :for_chat, :for_person, :last_holder)",
                              cubby_value_ref(best.after), NULL, error));
    }
    CUBBY_TRY(database_commit(&transaction, error));
    *name = CUBBY_MOVE(best.name);
    return is_stale(user->holder, best.after);
}

int box_owners_is_stale(database *database, const char *holder, const char *account,
                        const char *name, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *row = NULL;
    CUBBY_TRY(read_row(database, account, name, &row, error));
    return is_stale(holder, row);
}

int box_owners_set_fresh(database *database, const char *holder, const char *account,
                         const char *name, cubby_error *error) {
    return database_run_unsynced_take(
        database, "UPDATE box_owners SET last_holder = ? WHERE box = ?",
        CUBBY_ARRAY_OF(cubby_string(holder), id_digest(account, name, NULL)), NULL, error);
}

int box_owners_has_reserved(database *database, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(database,
                                "SELECT 1 FROM box_owners WHERE for_chat OR for_person LIMIT 1",
                                NULL, &rows, error));
    return cubby_count(rows) > 0;
}

int box_owners_is_others(database *database, const chat_name *chat, const char *sender,
                         const char *name, cubby_error *error) {
    box_user user = {chat, sender, .is_personal = true};
    CUBBY_AUTO_VALUE cubby_value *row = NULL;
    CUBBY_TRY(read_row(database, chat->account, name, &row, error));
    CUBBY_AUTO_VALUE cubby_value *after = row_after(&user, name, row);
    return after == NULL;
}
