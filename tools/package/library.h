/* What a shared library's bytes say of it. Nothing is loaded or run, and the bytes may be
 * hostile. Pure functions, for any thread. */
#ifndef TOOLS_PACKAGE_LIBRARY_H
#define TOOLS_PACKAGE_LIBRARY_H

#include <cubby/value.h>

typedef struct library {
    const char *architecture; /* As `uname -m` names it. */
    char glibc[16];           /* The oldest release that has every symbol it uses. */
    cubby_value *needs;       /* The libraries that it links, other than glibc's, by name. */
    bool looks_beside_itself; /* Its DT_RPATH starts with $ORIGIN. */
    uint32_t abi_version;     /* From its plugin entry; 0 if it has none. */
    cubby_value *manifest;    /* The text that a plugin was built with, or NULL. */
} library;

/* Start from {0}, and clear it even after a failure. */
int library_inspect(cubby_text image, library *found, cubby_error *error);
void library_clear(library *found);

#endif
