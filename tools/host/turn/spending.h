/* Counts what a turn uses as it goes, so that neither a stop nor a crash makes any of it free.
 * Nothing here syncs. A failure to store is logged, and the turn goes on. */
#ifndef TOOLS_HOST_TURN_SPENDING_H
#define TOOLS_HOST_TURN_SPENDING_H

#include "tools/host/extension.h"
#include "tools/host/store/token_use.h"

/* One call to a model. */
typedef struct spending {
    host_turn *turn;
    time_t at;
    token_use charged;
} spending;

/* Asks the extensions whether the turn may start. */
int spending_admit(host_turn *turn, cubby_error *error);

/* Asks them whether it may make a call, and charges `estimate` tokens for that in the same step, so
 * that calls which begin together see each other. */
int spending_begin(host_turn *turn, int64_t estimate, spending *begun, cubby_error *error);

/* Replaces the estimate with what the call has used. */
void spending_end(const spending *self, const token_use *used);

/* The turn has bound its box. See store/box_users.h. Blocks. */
void spending_take_box(host_turn *turn);

/* The CPU time that the turn's box has ever used, or -1. Blocks. */
int64_t spending_box_cpu_ms(host_turn *turn);

/* Part of the transaction at the turn's end. */
int spending_close(host_turn *turn, const char *reuse_key, int64_t box_cpu_ms, cubby_error *error);

#endif
