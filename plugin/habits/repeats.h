/* Notices rounds of tool calls that bring nothing new. Pure. */
#ifndef PLUGIN_HABITS_REPEATS_H
#define PLUGIN_HABITS_REPEATS_H

#include <cubby/value.h>

struct repeats {
    cubby_value *seen; /* Digests of a call and its result, as keys. */
    int in_a_row;
};

void repeats_clear(struct repeats *repeats);

/* `round` is a message with calls, then their results. Gives how many rounds have now come in a
 * row with only calls that had come before, with the same results. A round that `waited`, or that
 * asks the box to wait, starts the count again. */
int repeats_note(struct repeats *repeats, const cubby_value *round, bool waited);

#endif
