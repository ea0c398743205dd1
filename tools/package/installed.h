/* Packages installed for the local host: one folder each, named for the plugin, in
 * $CUBBY_PLUGINS, else $XDG_DATA_HOME/cubby/plugins, else ~/.local/share/cubby/plugins. */
#ifndef TOOLS_PACKAGE_INSTALLED_H
#define TOOLS_PACKAGE_INSTALLED_H

#include "tools/package/package.h"

/* Appends the path of the .so of the installed plugin `name`, ready for dlopen(). Without one,
 * fails with CUBBY_NOT_FOUND and a message that says how to install it. */
int installed_find(const char *name, cubby_buffer *path, cubby_error *error);

/* Installs a package that package_read() has passed, replacing the same author's plugin of that
 * name in one step. After a failure, or a crash, the old one is whole. Blocks. */
int installed_add(const package *opened, cubby_error *error);

#endif
