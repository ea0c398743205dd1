/* Notices rounds of tool calls that bring nothing new. Pure. */
#ifndef PLUGIN_HABITS_REPEATS_H
#define PLUGIN_HABITS_REPEATS_H

#include <cubby/value.h>

struct repeats {
    cubby_value *seen;  /* Digests of a call and its result, as keys. */
    cubby_value *stale; /* How often each has come again, since anything new came. */
};

void repeats_clear(struct repeats *repeats);

/* `round` is a message with calls, then their results. Gives how often one of them has now come
 * again, with the same result, since a round brought anything new. So reading several files once
 * more is no loop. A round that `waited`, or that asks the box to wait, starts the count again. */
int repeats_note(struct repeats *repeats, const cubby_value *round, bool waited);

#endif
