/* A turn's tokens and CPU time, on their way to its record and to the day's count. */
#include "tools/host/turn/spending.h"

#include "tools/host/internal.h"
#include "tools/host/store/box_users.h"
#include "tools/host/store/daily_use.h"

#include <cubby/log.h>
#include <stdatomic.h>

#define BOX_PATIENCE_MS 2000

/* Held from a verdict until its charge is stored, and taken before any other lock. */
static pthread_mutex_t admitting = PTHREAD_MUTEX_INITIALIZER;

static cubby_value *row_of(const host_turn *turn) {
    return CUBBY_OBJECT_OF(
        {"run_id", cubby_string(turn->id)}, {"launcher", cubby_string(turn->chat->launcher)},
        {"account", cubby_string(turn->chat->name.account)},
        {"conversation", cubby_string(turn->conversation)}, {"sender", cubby_string(turn->sender)});
}

int spending_open(host_turn *turn, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *row = row_of(turn);
    return token_use_open(turn->host->database, row, error);
}

static int store_change(const spending *self, const token_use *change, cubby_error *error) {
    const host_turn *turn = self->turn;
    database *tables = turn->host->database;
    CUBBY_AUTO_VALUE cubby_value *row = row_of(turn);
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, DATABASE_UNSYNCED, &transaction, error));
    CUBBY_TRY(token_use_charge(tables, row, change, error));
    if (!chat_is_local(turn->chat)) {
        CUBBY_TRY(daily_use_add(tables, &self->when, turn->chat->name.account, turn->sender,
                                (daily_use){token_use_counted(change), change->turns}, error));
    }
    return database_commit(&transaction, error);
}

/* A turn is in the day's count from its first call on. */
static void charge(const spending *self, token_use change) {
    change.turns = !atomic_exchange(&self->turn->has_asked_model, true);
    cubby_error error;
    if (store_change(self, &change, &error) < 0) {
        cubby_log(CUBBY_LOG_INFO, "a call's tokens are not counted: %s", error.message);
    }
}

int spending_admit(host_turn *turn, cubby_error *error) {
    if (extensions_admit(turn, error) == 0) {
        return 0;
    }
    CUBBY_LOCK(&turn->host->lock);
    turn->refusal = *error;
    return error->code;
}

int spending_begin(host_turn *turn, int64_t estimate, spending *begun, cubby_error *error) {
    CUBBY_LOCK(&admitting);
    CUBBY_TRY(spending_admit(turn, error));
    const char *zone = cubby_get_string(turn->config, "time-zone", "");
    *begun = (spending){turn, day_zone(zone, cubby_epoch_ms() / 1000),
                        token_use_of_call(NULL, estimate)};
    charge(begun, begun->charged);
    return 0;
}

void spending_end(const spending *self, const token_use *used) {
    token_use change = *used;
    token_use_add(&change, &self->charged, -1);
    charge(self, change);
}

cubby_value *spending_look(host_turn *turn) {
    cubby_value *row = row_of(turn);
    client *boxes = NULL;
    const char *box_id = NULL;
    if (turn_bound_box(turn, &boxes, &box_id, NULL) < 0) {
        return row;
    }
    CUBBY_AUTO_VALUE cubby_value *reply = NULL,
                                 *request = CUBBY_OBJECT_OF({"box", cubby_string(box_id)});
    cubby_wait wait =
        cubby_wait_within((cubby_wait){CUBBY_NEVER, turn->host->closing}, BOX_PATIENCE_MS);
    cubby_error ignored;
    client_call(boxes, "cpu", request, wait, &reply, &ignored);
    cubby_object_set_take(row, "box_cpu_ms", cubby_int(cubby_get_int(reply, "cpu_ms", -1)));
    CUBBY_LOCK(&turn->host->lock);
    cubby_object_set_take(row, "reuse_key", cubby_value_ref(cubby_get(turn->acquired, box_id)));
    return row;
}

static int store_user(database *tables, const cubby_value *seen, cubby_error *error) {
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, DATABASE_UNSYNCED, &transaction, error));
    CUBBY_TRY(box_users_take(tables, seen, error));
    return database_commit(&transaction, error);
}

void spending_take_box(host_turn *turn) {
    CUBBY_AUTO_VALUE cubby_value *seen = spending_look(turn);
    cubby_error error;
    if (store_user(turn->host->database, seen, &error) < 0) {
        cubby_log(CUBBY_LOG_INFO, "a box's CPU time is not counted: %s", error.message);
    }
}

int spending_close(database *tables, const cubby_value *seen, const char *status,
                   cubby_error *error) {
    CUBBY_TRY(token_use_close(tables, seen, status, error));
    return cubby_get_int(seen, "box_cpu_ms", -1) < 0 ? 0 : box_users_leave(tables, seen, error);
}
