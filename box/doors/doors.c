/* To add a door, list it here. The service's own routes come first. */
#include "box/doors/doors.h"

#include "box/doors/chat/door.h"
#include "box/doors/langbot/door.h"
#include "box/doors/langsmith/door.h"
#include "box/doors/mcp/door.h"
#include "box/doors/openenv/door.h"
#include "box/service/cluster_routes.h"
#include "box/service/status_routes.h"

const door *const all_doors[] = {
    &status_routes, &cluster_routes, &chat_door,    &langbot_door,
    &mcp_door,      &langsmith_door, &openenv_door, NULL,
};

_Static_assert(CUBBY_COUNT(all_doors) <= SERVICE_MAX_DOORS, "raise SERVICE_MAX_DOORS");
