/* LangBot's Box protocol: its action RPC at /rpc/ws, and the relay to managed processes. */
#ifndef BOX_DOORS_LANGBOT_DOOR_H
#define BOX_DOORS_LANGBOT_DOOR_H

#include "box/service/door.h"

extern const door langbot_door;

#endif
