/* TEAM-SLOT scope */
#include "tools/host/turn/scope.h"

bool scope_allows_tool(const host_turn *turn, const char *name, const char *group) {
    (void)turn, (void)name, (void)group;
    return true;
}

bool scope_allows_skill(const host_turn *turn, const char *name) {
    (void)turn, (void)name;
    return true;
}
