/* One level of a folder that someone else writes. No link is followed. Any thread. */
#ifndef BOX_DOORS_LANGBOT_LISTING_H
#define BOX_DOORS_LANGBOT_LISTING_H

#include <cubby/value.h>

/* Opens the folder `name`. Gives -1 and errno on failure, or if `parent_fd` is -1. */
int listing_open(int parent_fd, const char *name);

/* The names in a folder, 100,000 at most; none if it cannot be read. */
cubby_value *listing_read(int folder_fd);

#endif
