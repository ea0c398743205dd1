/* The columns of `turns` that are about a box. */
#include "tools/host/store/box_users.h"

/* An account's launchers have a colon before their first underscore. */
#define OF_BOX                                                        \
    " WHERE reuse_key = :reuse_key AND ifnull(:account || ':', '') =" \
    " substr(launcher, 1, instr(substr(launcher, 1, instr(launcher, '_')), ':'))"
#define PAYER "(SELECT seq FROM turns" OF_BOX " AND box_cpu_ms NOT NULL)"

/* The count is lower in a box that was made anew, and after a crash. */
#define CHARGE "UPDATE turns SET cpu_ms = cpu_ms + max(:box_cpu_ms - box_cpu_ms, 0), box_cpu_ms = "

static int run(database *database, const char *sql, const cubby_value *turn, cubby_error *error) {
    return database_run_take(database, sql, cubby_value_ref(turn), NULL, error);
}

int box_users_take(database *database, const cubby_value *turn, cubby_error *error) {
    CUBBY_TRY(run(database, CHARGE "NULL WHERE :box_cpu_ms >= 0 AND seq = " PAYER, turn, error));
    return run(database,
               "UPDATE turns SET reuse_key = :reuse_key, box_cpu_ms = nullif(:box_cpu_ms, -1)"
               " WHERE seq = " TURN_SEQ,
               turn, error);
}

int box_users_leave(database *database, const cubby_value *turn, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *owners = NULL;
    CUBBY_TRY(database_run_take(
        database,
        "SELECT launcher, json_extract(facts, '$.run_id') AS run_id FROM jobs"
        " WHERE account IS :account AND json_extract(facts, '$.ending') IS NULL AND :reuse_key ="
        " (SELECT reuse_key FROM turns WHERE launcher = jobs.launcher"
        " AND run_id = json_extract(facts, '$.run_id') ORDER BY seq DESC LIMIT 1)"
        " AND " PAYER " = " TURN_SEQ " ORDER BY rowid LIMIT 1",
        cubby_value_ref(turn), &owners, error));
    if (cubby_count(owners) == 0) {
        return run(database, CHARGE ":box_cpu_ms WHERE seq = " PAYER, turn, error);
    }
    CUBBY_AUTO_VALUE cubby_value *owner = cubby_value_copy(turn);
    cubby_object_merge(owner, cubby_at(owners, 0));
    return box_users_take(database, owner, error);
}

int box_users_find(database *database, const char *account, const char *reuse_key,
                   cubby_value **user, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(
        database,
        "SELECT *, EXISTS (SELECT 1 FROM turns" OF_BOX " AND sender <> last.sender) AS is_shared"
        " FROM turns AS last WHERE seq = ifnull(" PAYER ", (SELECT max(seq) FROM turns" OF_BOX "))",
        CUBBY_OBJECT_OF({"account", cubby_string(account)}, {"reuse_key", cubby_string(reuse_key)}),
        &rows, error));
    *user = cubby_count(rows) > 0 ? cubby_value_ref(cubby_at(rows, 0)) : NULL;
    return 0;
}

int box_users_last_key(database *database, const char *launcher, const char *sender,
                       cubby_value **key, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(database,
                                "SELECT reuse_key FROM turns WHERE launcher = ? AND sender = ?"
                                " AND reuse_key NOT NULL ORDER BY seq DESC LIMIT 1",
                                CUBBY_ARRAY_OF(cubby_string(launcher), cubby_string(sender)), &rows,
                                error));
    *key =
        cubby_count(rows) > 0 ? cubby_value_ref(cubby_get(cubby_at(rows, 0), "reuse_key")) : NULL;
    return 0;
}
