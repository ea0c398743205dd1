/* /healthz, /readyz and /metrics. */
#ifndef BOX_SERVICE_STATUS_ROUTES_H
#define BOX_SERVICE_STATUS_ROUTES_H

#include "box/service/door.h"

extern const door status_routes;

#endif
