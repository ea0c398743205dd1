/* A reserved box counts as busy, and brings its own place among the warm. */
#include "box/engine/engine.h"

#include "box/engine/internal.h"

static void reservations_add(box *box, int count) {
    CUBBY_LOCK(&box->engine->lock);
    box->busy += count;
    box->engine->settings.max_warm_boxes += count;
}

void box_reserve(box *box) {
    reservations_add(box, 1);
}

void box_unreserve(box *box) {
    reservations_add(box, -1);
}
