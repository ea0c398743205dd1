/* Time zones by name. Any thread: the process's own zone is never
 * changed. */
#ifndef CUBBY_ZONE_H
#define CUBBY_ZONE_H

#include <cubby/error.h>
#include <cubby/text.h>
#include <time.h>

#define CUBBY_ZONE_NAME_SIZE 128

typedef struct cubby_zone {
    char name[CUBBY_ZONE_NAME_SIZE]; /* A value for TZ on any machine: a zone's name, or else its
                                        rule. */
    time_t now;
    long offset_s; /* East of UTC, at `now`. */
} cubby_zone;

/* The zone that `setting` names; if that is blank, the process's TZ; else the machine's. Fails only
 * for a wrong setting. A wrong TZ is logged, and means UTC as it does to other programs. */
int cubby_zone_find(cubby_text setting, time_t now, cubby_zone *zone, cubby_error *error);

#endif
