/* Cubby's own protocol, for `cubby box` and `cubby chat`: on the port, and in the state folder. */
#ifndef BOX_DOORS_CHAT_DOOR_H
#define BOX_DOORS_CHAT_DOOR_H

#include "box/service/door.h"

extern const door chat_door;

#endif
