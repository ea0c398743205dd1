/* The operator's forgetting, from outside the bot. The bot may start or stop at any moment, so
 * whether it serves the account is asked again and again. */
#include "tools/bot/forget/erase.h"
#include "tools/bot/forget/watch.h"
#include "tools/host/store/claim.h"

#define LOOK_EVERY_MS 20
#define SLOW_MS 3000

static int run_or_wake(const eraser *self, const char *account, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *name = cubby_string_printf("account %s", account);
    CUBBY_AUTO_CLOSE int claim = -1;
    int code = claim_take(self->folder_fd, cubby_as_string(name, ""), &claim, error);
    if (code == 0) {
        eraser_run_due(self, account);
    } else if (code == CUBBY_BUSY) {
        forget_watch_wake(self->folder_fd, account);
    }
    return code == CUBBY_BUSY ? 0 : code;
}

int eraser_order(const eraser *self, forget_target target, void (*is_slow)(void),
                 cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *added = NULL;
    CUBBY_TRY(
        database_run_take(self->database,
                          "INSERT INTO forgettings (state, at_ms, account, of_chat, of_sender)"
                          " VALUES ('due', ?, ?, ?, ?) RETURNING seq",
                          CUBBY_ARRAY_OF(cubby_int(cubby_epoch_ms()), cubby_string(target.account),
                                         cubby_string(target.chat), cubby_string(target.sender)),
                          &added, error));
    for (int64_t slow_at_ms = cubby_now_ms() + SLOW_MS;;) {
        CUBBY_TRY(run_or_wake(self, target.account, error));
        CUBBY_AUTO_VALUE cubby_value *rows = NULL;
        CUBBY_TRY(database_run_take(self->database,
                                    "SELECT failure FROM forgettings WHERE seq = :seq",
                                    cubby_value_ref(cubby_at(added, 0)), &rows, error));
        const char *failure = cubby_get_string(cubby_at(rows, 0), "failure", NULL);
        if (cubby_count(rows) == 0 || failure) {
            return failure ? cubby_fail(error, CUBBY_SYSTEM, "%s", failure) : 0;
        }
        if (cubby_now_ms() > slow_at_ms) {
            slow_at_ms = CUBBY_NEVER;
            is_slow();
        }
        CUBBY_TRY(cubby_wait_sleep(self->wait, LOOK_EVERY_MS, "the bot", error));
    }
}
