/* The doors that the service mounts. A request goes to the first with a route that fits. */
#include "box/doors/chat/door.h"
#include "box/doors/langbot/door.h"
#include "box/doors/langsmith/door.h"
#include "box/doors/mcp/door.h"
#include "box/doors/openenv/door.h"
#include "box/service/cluster_routes.h"
#include "box/service/request.h"
#include "box/service/status_routes.h"

const door *const service_doors[] = {
    &status_door, &cluster_door,   &chat_door,    &langbot_door,
    &mcp_door,    &langsmith_door, &openenv_door, NULL,
};

_Static_assert(CUBBY_COUNT(service_doors) <= SERVICE_MAX_DOORS, "raise SERVICE_MAX_DOORS");
