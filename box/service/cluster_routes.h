/* The door through which replicas talk, and an operator looks at them. */
#ifndef BOX_SERVICE_CLUSTER_ROUTES_H
#define BOX_SERVICE_CLUSTER_ROUTES_H

#include "box/service/door.h"

extern const door cluster_routes;

#endif
