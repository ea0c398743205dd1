/* Installing a package for the local host, in plugin_folder(). */
#ifndef TOOLS_PACKAGE_INSTALLED_H
#define TOOLS_PACKAGE_INSTALLED_H

#include "tools/package/package.h"

/* Installs a package that package_read() has passed, replacing the same author's plugin of that
 * name in one step. After a failure, or a crash, the old one is whole. Blocks. */
int installed_add(const package *opened, cubby_error *error);

#endif
