/* Which replica answers a request. A snapshot lives where it was taken, and so do the boxes that
 * are made from it. */
#ifndef BOX_DOORS_LANGSMITH_PLACEMENT_H
#define BOX_DOORS_LANGSMITH_PLACEMENT_H

#include "box/service/door.h"

door_handler langsmith_place;

#endif
