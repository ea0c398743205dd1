/* Loading a plugin's .so into this process, and ending its instances. Any thread. */
#ifndef TOOLS_HOST_PLUGIN_LOAD_H
#define TOOLS_HOST_PLUGIN_LOAD_H

#include <cubby/plugin.h>
#include <cubby/wait.h>

/* Appends the path of the plugin that a user names: a file, if `name` has a slash or ends in .so;
 * else an installed package; else, for NULL or its name, the agent that comes with cubby. */
int plugin_find(const char *name, cubby_buffer *path, cubby_error *error);

/* Loads the file at `path`, which runs its code, and checks its ABI. A path with no slash is in
 * the current folder. The library stays loaded until the process ends, since those it brings
 * along leave exit handlers. manifest_parse() reads `(*entry)->manifest`. */
int plugin_load(const char *path, const cubby_plugin_abi **entry, cubby_error *error);

/* Blocks until the instance ends by itself or `until` does, and stops it. Gives what its `wait`
 * gives. The plugin's own code may wait for ever, so after 8 s it is left, with CUBBY_TIMED_OUT. */
int plugin_end(const cubby_plugin_abi *entry, cubby_plugin *plugin, cubby_wait until,
               cubby_error *error);

/* Appends the folder of installed plugins, which need not exist: $CUBBY_PLUGINS, else
 * $XDG_DATA_HOME/cubby/plugins, else ~/.local/share/cubby/plugins. Each has a folder of its own
 * name there, and its .so at this path in it, as in its package. */
int plugin_folder(cubby_buffer *path, cubby_error *error);
#define PLUGIN_INSTALLED_FOLDER "lib/"
#define PLUGIN_INSTALLED_PATH PLUGIN_INSTALLED_FOLDER "plugin.so"

#endif
