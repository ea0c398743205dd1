/* The table `box_users`. */
#include "tools/host/store/box_users.h"

#define WHERE_BOX " WHERE ifnull(account, '') = ifnull(?, '') AND reuse_key = ?"

int box_users_find(database *database, const char *account, const char *reuse_key,
                   cubby_value **user, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(database, "SELECT * FROM box_users" WHERE_BOX,
                                CUBBY_ARRAY_OF(cubby_string(account), cubby_string(reuse_key)),
                                &rows, error));
    *user = cubby_count(rows) > 0 ? cubby_value_ref(cubby_at(rows, 0)) : NULL;
    return 0;
}

/* The count is lower in a box that was made anew, and after a crash. */
int64_t box_users_owed_ms(const cubby_value *user, int64_t box_cpu_ms) {
    int64_t counted_ms = cubby_get_int(user, "counted_cpu_ms", box_cpu_ms);
    return box_cpu_ms > counted_ms ? box_cpu_ms - counted_ms : 0;
}

int box_users_settle(database *database, const char *account, const char *reuse_key,
                     int64_t box_cpu_ms, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *user = NULL;
    CUBBY_TRY(box_users_find(database, account, reuse_key, &user, error));
    token_use owed = {.cpu_ms = box_users_owed_ms(user, box_cpu_ms)};
    if (owed.cpu_ms == 0) {
        return 0;
    }
    CUBBY_TRY(token_use_charge(database, user, &owed, error));
    return database_run_take(
        database, "UPDATE box_users SET counted_cpu_ms = ?" WHERE_BOX,
        CUBBY_ARRAY_OF(cubby_int(box_cpu_ms), cubby_string(account), cubby_string(reuse_key)), NULL,
        error);
}

int box_users_take(database *database, const cubby_value *spender, const char *reuse_key,
                   int64_t box_cpu_ms, cubby_error *error) {
    CUBBY_TRY(box_users_settle(database, cubby_get_string(spender, "account", NULL), reuse_key,
                               box_cpu_ms, error));
    cubby_value *row =
        CUBBY_OBJECT_OF({"reuse_key", cubby_string(reuse_key)}, {"cpu_ms", cubby_int(box_cpu_ms)});
    cubby_object_merge(row, spender);
    return database_run_take(
        database,
        "INSERT INTO box_users VALUES (:reuse_key, :account, :chat, :launcher, :conversation,"
        " :sender, :at, 0, :cpu_ms) ON CONFLICT DO UPDATE SET chat = :chat, launcher = :launcher,"
        " conversation = :conversation, sender = :sender, at = :at, counted_cpu_ms = :cpu_ms,"
        " is_shared = is_shared OR sender <> :sender",
        row, NULL, error);
}
