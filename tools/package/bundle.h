/* Gathers what a plugin links from this machine, with ldd and dpkg-query. Blocks. */
#ifndef TOOLS_PACKAGE_BUNDLE_H
#define TOOLS_PACKAGE_BUNDLE_H

#include <cubby/value.h>

/* Adds to `files` each library that the plugin at `path` needs, directly or not, other than
 * glibc, and a licence notice for each: the file that `notices` ({library: path}) names, else
 * the one in the library's Debian package. `files` must hold the plugin already. */
int bundle_libraries(const char *path, const cubby_value *notices, cubby_value *files,
                     cubby_error *error);

/* Adds this machine's file `source` to `files` as `path`. */
int bundle_file(const char *source, const char *path, cubby_value *files, cubby_error *error);

#endif
