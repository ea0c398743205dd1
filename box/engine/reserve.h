/* For a caller that limits its own boxes, and whose boxes must not lose their processes. */
#ifndef BOX_ENGINE_RESERVE_H
#define BOX_ENGINE_RESERVE_H

#include "box/engine/engine.h"

/* Between these two, the box is never stopped for being idle or to make room, and the cap on warm
 * boxes is higher by one. The caller holds a reference throughout. Any thread. */
void box_reserve(box *box);
void box_unreserve(box *box);

#endif
