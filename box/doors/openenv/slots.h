/* Slots, which OpenEnv calls sessions. Each has room for one episode, and belongs to a connection
 * or a request, or is kept under an id until it is closed or falls idle. Any thread. */
#ifndef BOX_DOORS_OPENENV_SLOTS_H
#define BOX_DOORS_OPENENV_SLOTS_H

#include "box/episode/episode.h"

#include <cubby/encoding.h>

typedef struct slot_table slot_table;

typedef struct slot {
    slot_table *table;
    const environment *environment;
    char id[CUBBY_UUID_SIZE];

    pthread_mutex_t in_use; /* Guards the next two. */
    episode *episode;       /* NULL before the first reset. */
    episode *replaced;      /* Freed once the reset has been answered. */

    /* Private. */
    LIST_ENTRY(slot) link;
    int holders;
    bool kept, attached;
    int64_t released_at_ms;
} slot;

struct slot_table {
    episode_pool pool;
    int64_t max_slots;

    /* Private. */
    pthread_mutex_t mutex;
    LIST_HEAD(, slot) slots;
    int64_t count;
    cubby_cancel *closing; /* NULL until the thread that ends idle sessions has started. */
    pthread_t reaper;
};

/* The pool and the two limits are the caller's to set. No slot may be held when it is cleared. */
#define SLOT_TABLE_INIT \
    { .mutex = PTHREAD_MUTEX_INITIALIZER }
void slot_table_clear(slot_table *self);
int64_t slot_table_count(slot_table *self);

/* These give a held slot. A new one is CUBBY_BUSY at the limit. */
int slot_open(slot_table *table, const environment *environment, slot **opened, cubby_error *error);
int slot_find(slot_table *table, const environment *environment, const char *id, slot **found,
              cubby_error *error);

/* When its last holder lets go, a slot that is not kept ends with its episode. */
#define AUTO_SLOT CUBBY_CLEANUP(slot_release)
void slot_release(slot **held);

/* Lets the slot be found by its id, and outlast its holders. */
int slot_keep(slot *self, cubby_error *error);

/* Undoes that. False if another holder, such as a websocket, delays its end. */
bool slot_drop(slot *self);

/* A slot takes one websocket at a time. False if it is in that state already. */
bool slot_set_attached(slot *self, bool attached);

/* Frees the episode that a reset replaced. */
void slot_tidy(slot *self);

#endif
