/* From a room's new events to the host's messages. For the listener's thread. */
#ifndef TOOLS_BOT_PLATFORMS_MATRIX_TIMELINE_H
#define TOOLS_BOT_PLATFORMS_MATRIX_TIMELINE_H

#include "tools/bot/platforms/matrix/api.h"

#define MATRIX_EVENT_TYPES \
    "\"types\":[\"m.room.message\",\"m.room.encrypted\",\"m.room.member\",\"m.reaction\"]"

typedef struct matrix_reader {
    matrix *matrix;
    platform_listener *listener;
    cubby_wait wait;
    const char *bot_id;
    int64_t first_start_ms;    /* Since the epoch. */
    const char *since, *until; /* The sync's tokens. */
} matrix_reader;

/* Gives the host all that is new in a room, in order. `timeline` is the sync's. If that has a gap,
 * or is NULL, the room's history is read instead. */
int matrix_read_room(const matrix_reader *reader, const char *room, const cubby_value *timeline,
                     cubby_error *error);

/* As a platform's `listen`. */
int matrix_listen(void *user, platform_listener *listener, cubby_wait wait, cubby_error *error);

#endif
