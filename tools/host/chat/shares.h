/* How much of the host one person, one account and one kind of turn may take, so that none of them
 * keeps the others waiting. What is past its share stays in its queue, where it holds no thread and
 * holds up no other sender. The local account has no shares. */
#ifndef TOOLS_HOST_CHAT_SHARES_H
#define TOOLS_HOST_CHAT_SHARES_H

#include "tools/host/host.h"

#define MAX_PICTURE_TURNS 6

struct chat;

/* What a turn brings in before its model is asked. A waiting message has it as its `load`. */
typedef enum turn_load {
    LOAD_WORDS,
    LOAD_FILES,
    LOAD_PICTURES,
} turn_load;
turn_load load_of(const cubby_value *attachments);

/* The host's, under the chats' lock. */
typedef struct shares {
    size_t file_turns;
    int64_t picture_places[MAX_PICTURE_TURNS]; /* When each is free. */
    size_t picture_waiters;
} shares;

/* What a chat's task has taken, under the chats' lock. */
typedef struct share {
    cubby_value *sender;
    bool has_files;
    int64_t *place, place_ms; /* The picture's place, and what it put there. */
} share;

/* Whether the account takes one more waiting message of this one's sender. */
bool shares_have_room_locked(const struct chat *self, const cubby_value *message);
void shares_count_waiting_locked(const struct chat *self, const cubby_value *message, int64_t more);

/* When a turn, or else a command, of this message's sender may begin, or CUBBY_NEVER. */
int64_t shares_due_locked(const struct chat *self, bool is_turn, const cubby_value *message,
                          turn_load load);
void shares_take_locked(struct chat *self, bool is_turn, const cubby_value *message);
void shares_give_back_locked(struct chat *self, bool is_turn);

/* Once a turn knows whether its model will look at pictures: gives back a place that it does not
 * need, or waits for one that it turns out to need. */
int shares_settle_place(host_turn *turn, bool is_needed, cubby_wait wait, cubby_error *error);

#endif
