/* Unpacking a tarball that somebody else made. */
#ifndef BOX_TREE_TARBALL_H
#define BOX_TREE_TARBALL_H

#include "box/tree/tree.h"

/* Unpacks `fd`, compressed or not, into the target. Refuses an entry that would land outside it,
 * skips special files, and drops owners and setuid bits. On failure a part may be there. Blocks,
 * and changes the process's working directory, so it is for a command with one thread. */
int tarball_unpack(int fd, const tree_target *target, cubby_error *error);

#endif
