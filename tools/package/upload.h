/* Installs a package into a running LangBot, through its HTTP API. Blocks. */
#ifndef TOOLS_PACKAGE_UPLOAD_H
#define TOOLS_PACKAGE_UPLOAD_H

#include "tools/package/package.h"

#include <cubby/wait.h>

/* `zip` holds the bytes of `opened`. Returns once the plugin has started there. */
int upload_package(const char *url, cubby_text zip, const package *opened, cubby_wait wait,
                   cubby_error *error);

#endif
