/* Every door, as `cubby serve` mounts them. */
#ifndef BOX_DOORS_DOORS_H
#define BOX_DOORS_DOORS_H

#include "box/service/door.h"

/* Ends in NULL. */
extern const door *const all_doors[];

#endif
