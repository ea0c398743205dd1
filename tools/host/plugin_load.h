/* Loading a plugin's .so into this process. Any thread. */
#ifndef TOOLS_HOST_PLUGIN_LOAD_H
#define TOOLS_HOST_PLUGIN_LOAD_H

#include <cubby/plugin.h>

/* Loads the file at `path`, which runs its code, and checks its ABI. A path with no slash is in
 * the current folder. The library stays loaded until the process ends, since those it brings
 * along leave exit handlers. manifest_parse() reads `(*entry)->manifest`. */
int plugin_load(const char *path, const cubby_plugin_abi **entry, cubby_error *error);

#endif
