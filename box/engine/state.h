/* What others may ask about a state folder that they do not own. Any thread. */
#ifndef BOX_ENGINE_STATE_H
#define BOX_ENGINE_STATE_H

#include <cubby/error.h>
#include <stdbool.h>

#define STATE_STORE "boxes.db"

/* A restore fills this folder, and then moves what it holds into place, the store last. */
#define STATE_RESTORE_DRAFT ".restoring"

bool state_is_half_restored(int state_fd);

/* CUBBY_UNAVAILABLE with the cure if it is, or if it has boxes and no store. */
int state_check_whole(int state_fd, const char *path, cubby_error *error);

#endif
