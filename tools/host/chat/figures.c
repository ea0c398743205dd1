/* How much work an account has, for the metrics. */
#include "tools/host/internal.h"

#include <sys/param.h>

int host_account_figures(host *host, const char *name, cubby_value **figures, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(
        host->database,
        "SELECT count(*) AS count, min(made_at_ms) AS oldest FROM outbox WHERE account = ?",
        CUBBY_ARRAY_OF(cubby_string(name)), &rows, error));
    int64_t now = cubby_epoch_ms(), oldest = cubby_get_int(cubby_at(rows, 0), "oldest", now);
    CUBBY_LOCK(&host->chats.lock);
    const account *found = account_find(host, name);
    *figures = CUBBY_OBJECT_OF(
        {"messages_waiting", cubby_int((int64_t)found->waiting)},
        {"turns_running", cubby_int((int64_t)found->running[TASK_TURN])},
        {"replies_waiting", cubby_int(cubby_get_int(cubby_at(rows, 0), "count", 0))},
        {"oldest_reply_seconds", cubby_int(MAX(now - oldest, 0) / 1000)});
    return 0;
}
