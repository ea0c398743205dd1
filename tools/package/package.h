/* A .lbpkg: LangBot's plugin zip, with a plugin's .so and an index of its own inside. */
#ifndef TOOLS_PACKAGE_PACKAGE_H
#define TOOLS_PACKAGE_PACKAGE_H

#include "tools/host/plugin/load.h"
#include <cubby/value.h>

#define PACKAGE_FORMAT 1

/* {format, abi, system, architecture, glibc, files: {path: SHA-256}}, over every other file. */
#define PACKAGE_INDEX_PATH "cubby-package.json"
#define PACKAGE_MANIFEST_PATH "manifest.json"

typedef struct package {
    cubby_value *files; /* {path: bytes} */
    cubby_value *index;
    cubby_value *manifest;
} package;

/* CUBBY_CLEANUP(package_clear) package opened = {0}; */
void package_clear(package *opened);

/* Unpacks untrusted bytes in memory, and checks that the index, the manifests, the ABI and the
 * libraries agree. Touches no file and runs nothing. */
int package_read(cubby_text zip, package *opened, cubby_error *error);

/* The same for a file, whose bytes are appended to `zip`. An error names the file. */
int package_load(const char *path, cubby_buffer *zip, package *opened, cubby_error *error);

/* The index that these files call for. */
int package_index(const cubby_value *files, cubby_value **index, cubby_error *error);

/* Fails unless the package is for `architecture`; or, with NULL, can run on this machine. */
int package_check_target(const package *opened, const char *architecture, cubby_error *error);

/* One line: who made what, and what it needs. */
cubby_value *package_describe(const package *opened);

#endif
