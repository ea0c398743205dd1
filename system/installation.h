/* Where this program is installed. */
#ifndef SYSTEM_INSTALLATION_H
#define SYSTEM_INSTALLATION_H

#include <cubby/buffer.h>

/* Appends the path of an installed file, such as "lib/cubby-agent.so", found from this program's
 * own place: the build folder and an installation have the same layout. */
int installation_path(const char *relative, cubby_buffer *out, cubby_error *error);

#endif
