/* The doors that the service mounts. A request goes to the first with a route that fits. */
#include "box/langbot/door.h"
#include "box/langsmith/door.h"
#include "box/mcp/door.h"
#include "box/openenv/door.h"
#include "box/service/chat_door.h"
#include "box/service/cluster_door.h"
#include "box/service/request.h"
#include "box/service/status_door.h"

const door *const service_doors[] = {
    &status_door, &cluster_door,   &chat_door,    &langbot_door,
    &mcp_door,    &langsmith_door, &openenv_door, NULL,
};

_Static_assert(CUBBY_COUNT(service_doors) <= SERVICE_MAX_DOORS, "raise SERVICE_MAX_DOORS");
