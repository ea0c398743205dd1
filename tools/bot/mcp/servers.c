/* TEAM-SLOT mcp */
#include "tools/bot/mcp/servers.h"

int mcp_servers_add_file(host_extensions *extensions, const char *path, cubby_error *error) {
    (void)extensions, (void)path;
    return cubby_fail(error, CUBBY_UNAVAILABLE, "not built");
}

cubby_value *mcp_servers_names(const host_extensions *extensions) {
    (void)extensions;
    return cubby_array();
}
