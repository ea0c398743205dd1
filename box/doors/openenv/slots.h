/* OpenEnv's sessions. Each has room for one episode, and belongs to a connection or a request, or
 * is kept under an id until it is closed or falls idle. Any thread. */
#ifndef BOX_DOORS_OPENENV_SLOTS_H
#define BOX_DOORS_OPENENV_SLOTS_H

#include "box/episode/episode.h"

#include <cubby/encoding.h>

typedef struct lobby lobby;

typedef struct seat {
    lobby *lobby;
    const environment *environment;
    char id[CUBBY_UUID_SIZE];

    pthread_mutex_t in_use; /* Guards the next two. */
    episode *episode;       /* NULL before the first reset. */
    episode *replaced;      /* Freed once the reset has been answered. */

    /* Private. */
    LIST_ENTRY(seat) link;
    int holders;
    bool kept, attached;
    int64_t released_at_ms;
} seat;

struct lobby {
    arena arena;
    int64_t max_seats;

    /* Private. */
    pthread_mutex_t mutex;
    LIST_HEAD(, seat) seats;
    int64_t count;
    cubby_cancel *closing; /* NULL until the thread that ends idle sessions has started. */
    pthread_t reaper;
};

/* The arena and the two limits are the caller's to set. No seat may be held when it is cleared. */
#define LOBBY_INIT \
    { .mutex = PTHREAD_MUTEX_INITIALIZER }
void lobby_clear(lobby *self);
int64_t lobby_count(lobby *self);

/* These give a held seat. A new one is CUBBY_BUSY at the limit. */
int seat_open(lobby *lobby, const environment *environment, seat **opened, cubby_error *error);
int seat_find(lobby *lobby, const environment *environment, const char *id, seat **found,
              cubby_error *error);

/* When its last holder lets go, a seat that is not kept ends with its episode. */
#define AUTO_SEAT CUBBY_CLEANUP(seat_release)
void seat_release(seat **slot);

/* Lets the seat be found by its id, and outlast its holders. */
int seat_keep(seat *self, cubby_error *error);

/* Undoes that. False if another holder, such as a websocket, delays its end. */
bool seat_drop(seat *self);

/* A seat takes one websocket at a time. False if it is in that state already. */
bool seat_set_attached(seat *self, bool attached);

/* Frees the episode that a reset replaced. */
void seat_tidy(seat *self);

#endif
