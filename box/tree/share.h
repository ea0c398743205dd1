/* Opens a folder of the machine to the boxes' user, who under a root engine owns nothing in it. */
#ifndef BOX_TREE_SHARE_H
#define BOX_TREE_SHARE_H

#include <cubby/wait.h>
#include <sys/types.h>

typedef struct tree_sharing {
    uid_t uid;
    gid_t gid;
    bool writable;
    const char *const *skipped; /* Names at the top, ending in NULL. May be NULL. */
} tree_sharing;

/* Gives the user's group what the user cannot yet use, and changes no owner. Follows no link, and
 * passes over the user's own folders, hard links and what lies deeper than 64 levels. Does nothing
 * unless this process is root. Any thread; blocks. */
int tree_share(int folder_fd, const tree_sharing *sharing, cubby_wait wait, cubby_error *error);

#endif
