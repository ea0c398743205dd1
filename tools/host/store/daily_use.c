/* The table `daily_use`. The bot's own row has an empty `who`. */
#include "tools/host/store/daily_use.h"

#include "tools/host/store/token_use.h"

#include <cubby/encoding.h>

static cubby_value *key_of(const cubby_zone *when, const char *account, const char *id) {
    cubby_text payer = token_use_payer(id);
    CUBBY_AUTO_VALUE cubby_value *plain = cubby_string_printf(
        "%lld:%s:%.*s", (long long)day_of(when), account, (int)payer.size, payer.data);
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, cubby_as_text(plain));
    return CUBBY_OBJECT_OF({"day", cubby_int(day_of(when))}, {"who", cubby_string(digest)});
}

int daily_use_add(database *database, const cubby_zone *when, const char *account, const char *id,
                  daily_use more, cubby_error *error) {
    cubby_value *row = key_of(when, account, id);
    cubby_object_set_take(row, "tokens", cubby_int(more.tokens));
    cubby_object_set_take(row, "turns", cubby_int(more.turns));
    cubby_object_set_take(row, "zone", cubby_string(when->name));
    return database_run_unsynced_take(
        database,
        "INSERT INTO daily_use VALUES (:day, :who, :turns, :tokens, ''),"
        " (:day, '', :turns, :tokens, :zone) ON CONFLICT DO UPDATE SET turns = turns + :turns,"
        " tokens = tokens + :tokens, zone = excluded.zone",
        row, NULL, error);
}

int daily_use_read(database *database, const cubby_zone *when, const char *account, const char *id,
                   daily_use *person, daily_use *bot, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_unsynced_take(
        database, "SELECT who, turns, tokens FROM daily_use WHERE day = :day AND who IN ('', :who)",
        key_of(when, account, id), &rows, error));
    *person = *bot = (daily_use){0};
    for (size_t i = 0; i < cubby_count(rows); i++) {
        const cubby_value *row = cubby_at(rows, i);
        *(cubby_get_text(row, "who").size > 0 ? person : bot) =
            (daily_use){cubby_get_int(row, "tokens", 0), cubby_get_int(row, "turns", 0)};
    }
    return 0;
}

/* The bot's last row stays, for its zone. */
int daily_use_expire(database *database, const cubby_zone *when, cubby_error *error) {
    return database_run_unsynced_take(database,
                                      "DELETE FROM daily_use WHERE day < ? AND (who <> ''"
                                      " OR day < (SELECT max(day) FROM daily_use))",
                                      CUBBY_ARRAY_OF(cubby_int(day_of(when))), NULL, error);
}

cubby_value *daily_use_zone(database *database) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    database_run_take(database, "SELECT zone FROM daily_use WHERE who = '' ORDER BY day DESC", NULL,
                      &rows, NULL);
    const cubby_value *zone = cubby_get(cubby_at(rows, 0), "zone");
    return zone ? cubby_value_ref(zone) : NULL;
}
