/* Makes a package from a built plugin. Blocks. */
#ifndef TOOLS_PACKAGE_PACK_H
#define TOOLS_PACKAGE_PACK_H

#include "tools/package/package.h"

typedef struct pack_options {
    const char *plugin; /* The .so. */

    /* The manifest.json that it must have been built with, beside which README.md, LICENSE and
     * icon.svg are looked for. With NULL, only the manifest inside the .so is used. */
    const char *manifest;

    const cubby_value *notices; /* See bundle_libraries(). */
} pack_options;

/* Gives the manifest inside a plugin's .so, without loading it. */
int pack_read_manifest(const char *plugin, cubby_value **manifest, cubby_error *error);

/* Appends the package to `zip`, and reads it back into `packed` as an installer would. */
int pack_plugin(const pack_options *options, cubby_buffer *zip, package *packed,
                cubby_error *error);

#endif
