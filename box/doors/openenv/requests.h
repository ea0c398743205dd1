/* Reset, step and state, however they arrive. They take turns at a slot, and block. A request that
 * is not well formed is CUBBY_INVALID, and changes nothing. */
#ifndef BOX_DOORS_OPENENV_REQUESTS_H
#define BOX_DOORS_OPENENV_REQUESTS_H

#include "box/doors/openenv/slots.h"

/* `data` is {seed?, episode_id?, task_name?}; as in the reference server, the rest is ignored.
 * These two give {observation, reward, done, metadata}. Call slot_tidy() after answering. */
int request_reset(slot *slot, const cubby_value *data, cubby_wait wait, cubby_value **reply,
                  cubby_error *error);
int request_step(slot *slot, const cubby_value *action, int64_t timeout_ms, cubby_wait wait,
                 cubby_value **reply, cubby_error *error);

int action_check(const cubby_value *action, cubby_error *error);

/* For callers that have no way to reset: does so unless there is an episode. Gives its statement.
 */
int request_begin(slot *slot, const cubby_value *data, cubby_wait wait, cubby_value **statement,
                  cubby_error *error);

cubby_value *request_state(slot *slot);

#endif
