/* /healthz, /readyz and /metrics. */
#ifndef BOX_SERVICE_STATUS_DOOR_H
#define BOX_SERVICE_STATUS_DOOR_H

#include "box/service/door.h"

extern const door status_door;

#endif
