/* The folder that is / in a box whose spec has `writable_root`. The box writes it, and bubblewrap
 * makes mount points in it, following links. So the way to each is cleared first, while nothing
 * runs in the box. What is in the way is renamed, never removed. */
#ifndef BOX_ENGINE_ROOT_H
#define BOX_ENGINE_ROOT_H

#include <stdbool.h>
#include <sys/types.h>

/* Leaves at the absolute `path` nothing, or an entry of `type` (S_IFDIR, S_IFREG, or 0 for none),
 * with only open folders above it. False, with errno set, if it cannot. */
bool root_way_clear(int root_fd, const char *path, mode_t type);

/* Whether `path` is a link to `target` already. */
bool root_has_link(int root_fd, const char *path, const char *target);

#endif
