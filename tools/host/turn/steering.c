/* Messages that come during a turn, until its run pulls them. */
#include "tools/host/internal.h"

#include <cubby/log.h>

#define MAX_STEERING_ITEMS 100

static int check_room_locked(const host_turn *turn, cubby_error *error) {
    if (turn->ended) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "the run has ended");
    }
    if (cubby_count(turn->steering) >= MAX_STEERING_ITEMS) {
        return cubby_fail(error, CUBBY_BUSY, "%d messages already wait for the run",
                          MAX_STEERING_ITEMS);
    }
    return 0;
}

bool turn_takes_steering(host_turn *turn) {
    CUBBY_LOCK(&turn->host->lock);
    return check_room_locked(turn, NULL) == 0;
}

int turn_steer(host_turn *turn, const cubby_value *message, cubby_error *error) {
    CUBBY_LOCK(&turn->host->lock);
    CUBBY_TRY(check_room_locked(turn, error));
    cubby_array_push_take(turn->steering, cubby_value_ref(message));
    return 0;
}

cubby_value *turn_unpulled(host_turn *turn) {
    CUBBY_LOCK(&turn->host->lock);
    cubby_value *messages = turn->steering;
    turn->steering = cubby_array();
    return messages;
}

/* A cancelled run is given nothing, since it would never answer. */
static cubby_value *take_steering(host_turn *turn, size_t limit) {
    CUBBY_LOCK(&turn->host->lock);
    cubby_value *taken = cubby_array();
    while (!turn->cancel_requested_at && !turn->ended && cubby_count(turn->steering) > 0 &&
           cubby_count(taken) < limit) {
        cubby_array_push_take(taken, cubby_value_ref(cubby_at(turn->steering, 0)));
        cubby_array_push_take(turn->unanswered, cubby_value_ref(cubby_at(turn->steering, 0)));
        cubby_array_remove(turn->steering, 0, 1);
    }
    return taken;
}

int serve_steering_pull(host_call *call, cubby_value **reply, cubby_error *error) {
    int64_t limit = cubby_get_int(call->data, "limit", INT32_MAX);
    if (limit <= 0) {
        return cubby_fail(error, CUBBY_INVALID, "limit must be > 0");
    }
    bool one = cubby_text_starts_with(cubby_get_text(call->data, "mode"), "one");
    CUBBY_AUTO_VALUE cubby_value *taken = take_steering(call->turn, one ? 1 : (size_t)limit);
    cubby_value *items = context_steering_items(call->turn, taken);
    if (cubby_count(items) > 0 && turn_record_input(call->turn, taken, items, error) < 0) {
        cubby_log(CUBBY_LOG_WARNING, "a message is not in the history: %s", error->message);
    }
    *reply = CUBBY_OBJECT_OF({"items", items});
    return 0;
}
