/* The run's one time zone, for the prompt and the box. Any thread: the process's own zone is never
 * changed. */
#ifndef SDK_INCLUDE_CUBBY_ZONE_H
#define SDK_INCLUDE_CUBBY_ZONE_H

#include "sdk/core/tzif.h"

#include <cubby/error.h>

struct zone {
    char name[TZIF_RULE_SIZE]; /* A value for TZ on any machine: a zone's name, or else its rule. */
    time_t now;
    long offset_s; /* East of UTC, at `now`. */
};

/* The zone that `setting` names; if that is blank, the process's TZ; else the machine's. Fails only
 * for a wrong setting. A wrong TZ is logged, and means UTC as it does to other programs. */
int zone_find(cubby_text setting, time_t now, struct zone *zone, cubby_error *error);

#endif
