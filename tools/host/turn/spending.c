/* A turn's tokens and CPU time, on their way to the sums and to the day's count. */
#include "tools/host/turn/spending.h"

#include "tools/host/internal.h"
#include "tools/host/store/box_users.h"
#include "tools/host/store/daily_use.h"

#include <cubby/log.h>

#define BOX_PATIENCE_MS 2000

/* Held from a verdict until its charge is stored, and taken before any other lock. */
static pthread_mutex_t admitting = PTHREAD_MUTEX_INITIALIZER;

static time_t now_s(void) {
    return cubby_epoch_ms() / 1000;
}

static cubby_value *spender_of(const host_turn *turn, time_t at) {
    const chat_name *name = &turn->chat->name;
    return CUBBY_OBJECT_OF({"launcher", cubby_string(turn->chat->launcher)},
                           {"conversation", cubby_string(turn->conversation)},
                           {"sender", cubby_string(turn->sender)},
                           {"account", cubby_string(name->account)},
                           {"chat", cubby_string(name->id)}, {"at", cubby_int(at)});
}

static int store_change(const spending *self, const token_use *change, cubby_error *error) {
    const host_turn *turn = self->turn;
    database *tables = turn->host->database;
    CUBBY_AUTO_VALUE cubby_value *spender = spender_of(turn, self->at);
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, DATABASE_UNSYNCED, &transaction, error));
    CUBBY_TRY(token_use_charge(tables, spender, change, error));
    if (!chat_is_local(turn->chat)) {
        cubby_zone when = day_zone(cubby_get_string(turn->config, "time-zone", ""), self->at);
        CUBBY_TRY(daily_use_add(tables, &when, turn->chat->name.account, turn->sender,
                                (daily_use){token_use_total(change), change->turns}, error));
    }
    return database_commit(&transaction, error);
}

/* A turn's first charge also counts the turn. */
static void charge(const spending *self, token_use change) {
    host_turn *turn = self->turn;
    pthread_mutex_lock(&turn->host->lock);
    change.turns = turn->tokens.turns == 0;
    token_use_add(&turn->tokens, &change, 1);
    pthread_mutex_unlock(&turn->host->lock);
    cubby_error error;
    if (store_change(self, &change, &error) < 0) {
        cubby_log(CUBBY_LOG_INFO, "a call's tokens are not counted: %s", error.message);
    }
}

static int admit_locked(host_turn *turn, cubby_error *error) {
    if (extensions_admit(turn, error) == 0) {
        return 0;
    }
    CUBBY_LOCK(&turn->host->lock);
    turn->refusal = *error;
    return error->code;
}

int spending_admit(host_turn *turn, cubby_error *error) {
    CUBBY_LOCK(&admitting);
    return admit_locked(turn, error);
}

int spending_begin(host_turn *turn, int64_t estimate, spending *begun, cubby_error *error) {
    CUBBY_LOCK(&admitting);
    CUBBY_TRY(admit_locked(turn, error));
    *begun = (spending){turn, now_s(), token_use_of_call(NULL, estimate)};
    charge(begun, begun->charged);
    return 0;
}

void spending_end(const spending *self, const token_use *used) {
    token_use change = *used;
    token_use_add(&change, &self->charged, -1);
    charge(self, change);
}

int64_t spending_box_cpu_ms(host_turn *turn) {
    client *boxes = NULL;
    const char *box_id = NULL;
    if (turn_bound_box(turn, &boxes, &box_id, NULL) < 0) {
        return -1;
    }
    CUBBY_AUTO_VALUE cubby_value *reply = NULL,
                                 *request = CUBBY_OBJECT_OF({"box", cubby_string(box_id)});
    cubby_wait wait =
        cubby_wait_within((cubby_wait){CUBBY_NEVER, turn->host->closing}, BOX_PATIENCE_MS);
    cubby_error ignored;
    client_call(boxes, "cpu", request, wait, &reply, &ignored);
    return cubby_get_int(reply, "cpu_ms", -1);
}

static int store_user(host_turn *turn, int64_t box_cpu_ms, cubby_error *error) {
    database *tables = turn->host->database;
    CUBBY_AUTO_VALUE cubby_value *facts = host_turn_facts(turn);
    CUBBY_AUTO_VALUE cubby_value *spender = spender_of(turn, now_s());
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, DATABASE_UNSYNCED, &transaction, error));
    CUBBY_TRY(box_users_take(tables, spender, cubby_get_string(facts, "reuse_key", ""), box_cpu_ms,
                             error));
    return database_commit(&transaction, error);
}

void spending_take_box(host_turn *turn) {
    int64_t box_cpu_ms = spending_box_cpu_ms(turn);
    cubby_error error;
    if (box_cpu_ms >= 0 && store_user(turn, box_cpu_ms, &error) < 0) {
        cubby_log(CUBBY_LOG_INFO, "a box's CPU time is not counted: %s", error.message);
    }
}

/* A turn that asked no model is in the sums, but not in the day's count. */
int spending_close(host_turn *turn, const char *reuse_key, int64_t box_cpu_ms, cubby_error *error) {
    database *tables = turn->host->database;
    if (turn->tokens.turns == 0) {
        CUBBY_AUTO_VALUE cubby_value *spender = spender_of(turn, now_s());
        CUBBY_TRY(token_use_charge(tables, spender, &(token_use){.turns = 1}, error));
    }
    return box_cpu_ms < 0
               ? 0
               : box_users_settle(tables, turn->chat->name.account, reuse_key, box_cpu_ms, error);
}
