/* Cubby's own protocol, for `cubby box` and `cubby chat`: on the port, and in the state folder. */
#ifndef BOX_SERVICE_CHAT_DOOR_H
#define BOX_SERVICE_CHAT_DOOR_H

#include "box/service/door.h"

extern const door chat_door;

#endif
