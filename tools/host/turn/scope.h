/* What a turn has of the things that are given only to some people or chats. A turn's scope is
 * settled as it starts, before anything is offered to it. */
#ifndef TOOLS_HOST_TURN_SCOPE_H
#define TOOLS_HOST_TURN_SCOPE_H

#include "tools/host/extension.h"

/* `group` may be NULL. */
bool scope_allows_tool(const host_turn *turn, const char *name, const char *group);
bool scope_allows_skill(const host_turn *turn, const char *name);

#endif
