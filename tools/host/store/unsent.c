/* The table `unsent`. */
#include "tools/host/store/unsent.h"

#include <cubby/wait.h>

#define KEPT_MS ((int64_t)7 * 86400 * 1000)
#define MAX_IN_CHAT 10

void unsent_add(database *database, const char *launcher, cubby_text text) {
    int64_t now = cubby_epoch_ms();
    database_run_unsynced_take(
        database, "INSERT INTO unsent VALUES (NULL, ?, ?, ?)",
        CUBBY_ARRAY_OF(cubby_string(launcher), cubby_int(now), cubby_string_text(text)), NULL,
        NULL);
    database_run_unsynced_take(
        database,
        "DELETE FROM unsent WHERE at_ms < ? OR seq IN"
        " (SELECT seq FROM unsent WHERE launcher = ? ORDER BY seq DESC LIMIT -1 OFFSET ?)",
        CUBBY_ARRAY_OF(cubby_int(now - KEPT_MS), cubby_string(launcher), cubby_int(MAX_IN_CHAT)),
        NULL, NULL);
}

/* There are seldom any, and reading takes no lock. */
cubby_value *unsent_take(database *database, const char *launcher) {
    cubby_value *rows = NULL;
    database_run_take(database, "SELECT seq, text FROM unsent WHERE launcher = ? ORDER BY seq",
                      CUBBY_ARRAY_OF(cubby_string(launcher)), &rows, NULL);
    for (size_t i = 0; i < cubby_count(rows); i++) {
        database_run_unsynced_take(database, "DELETE FROM unsent WHERE seq = :seq",
                                   cubby_value_ref(cubby_at(rows, i)), NULL, NULL);
    }
    return rows;
}
