/* Counts what a turn uses as it goes, so that neither a stop nor a crash makes any of it free.
 * Nothing here syncs. A failure to store is logged, and the turn goes on. */
#ifndef TOOLS_HOST_TURN_SPENDING_H
#define TOOLS_HOST_TURN_SPENDING_H

#include "system/day.h"
#include "tools/host/extension.h"
#include "tools/host/store/token_use.h"

/* One call to a model. */
typedef struct spending {
    host_turn *turn;
    cubby_zone when;
    token_use charged;
} spending;

/* Asks the extensions whether the turn may start. */
int spending_admit(host_turn *turn, cubby_error *error);

/* Part of the transaction at the turn's start. */
int spending_open(host_turn *turn, cubby_error *error);

/* Asks the extensions whether it may make a call, and charges `estimate` tokens for that in the
 * same step, so that calls which begin together see each other. */
int spending_begin(host_turn *turn, int64_t estimate, spending *begun, cubby_error *error);

/* Replaces the estimate with what the call has used. */
void spending_end(const spending *self, const token_use *used);

/* The turn has bound its box. See store/box_users.h. Blocks. */
void spending_take_box(host_turn *turn);

/* The turn, with its box's CPU time if it has a box. Blocks. */
cubby_value *spending_look(host_turn *turn);

/* Part of the transaction at the turn's end. `seen` is from spending_look(). */
int spending_close(database *tables, const cubby_value *seen, const char *status,
                   cubby_error *error);

#endif
