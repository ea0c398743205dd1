/* What the .so exports. */
#include "plugin/agent.h"

#include <cubby/plugin.h>

CUBBY_PLUGIN(agent_run);
