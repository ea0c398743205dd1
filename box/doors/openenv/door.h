/* OpenEnv's door: each environment is served below /openenv/NAME. */
#ifndef BOX_DOORS_OPENENV_DOOR_H
#define BOX_DOORS_OPENENV_DOOR_H

#include "box/service/door.h"

extern const door openenv_door;

#endif
