/* A day has 23 to 25 hours, so its start is looked for, and never counted from another time. */
#include "system/day.h"

cubby_zone day_zone(const char *zone, time_t at) {
    cubby_zone found;
    if (cubby_zone_find(cubby_text_of(zone), at, &found, NULL) < 0) {
        cubby_zone_find(cubby_text_of(""), at, &found, NULL);
    }
    return found;
}

int64_t day_of(const cubby_zone *zone) {
    return (zone->now + zone->offset_s) / DAY_S;
}

time_t day_start(const char *zone, int64_t day) {
    const int64_t quarters = DAY_S / QUARTER_HOUR_S;
    int64_t before = (day - 1) * quarters, within = (day + 1) * quarters;
    while (within - before > 1) {
        int64_t middle = (before + within) / 2;
        cubby_zone then = day_zone(zone, middle * QUARTER_HOUR_S);
        *(day_of(&then) < day ? &before : &within) = middle;
    }
    return within * QUARTER_HOUR_S;
}
