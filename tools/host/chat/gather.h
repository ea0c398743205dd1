/* Which waiting messages make one turn, and when that is due. An album does, and several files in a
 * row, and a file with the words before or after it. Words alone never wait. Pure.
 *
 * A queue is an array of the inbox's messages, in order, each with `came_ms`: when this process
 * got it, and its `sent_at_ms`. The first says how long to wait, and the second what belongs
 * together, since after downtime all comes at once. `gather_ms` is as in host_options. */
#ifndef TOOLS_HOST_CHAT_GATHER_H
#define TOOLS_HOST_CHAT_GATHER_H

#include <cubby/value.h>

/* Gives a time before which a turn cannot begin, given its first message and the highest `load` of
 * all. `due` may be NULL. */
typedef struct gather_gate {
    int64_t (*due)(const void *user, const cubby_value *first, int64_t load);
    const void *user;
} gather_gate;

/* When the queue's next turn is due, or CUBBY_NEVER. `first` gets where that turn's first message
 * is. One sender's wait holds no other up. */
int64_t gather_due(const cubby_value *queue, int64_t gather_ms, int64_t now_ms, gather_gate gate,
                   size_t *first);

/* Takes those of one turn out of the queue, and gives them as one message. */
cubby_value *gather_take(cubby_value *queue, size_t first, int64_t gather_ms);

/* The inbox's messages that one stands for. */
cubby_value *gather_members(const cubby_value *message);

/* Whether `later` was sent at once after `earlier`, or in its album. */
bool gather_follows(const cubby_value *earlier, const cubby_value *later, int64_t gather_ms);

#endif
