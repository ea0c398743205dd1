/* The one module that walks, from outside, trees that a box writes. It goes by descriptor, follows
 * no link, skips special files, and copes with any mode and any depth up to TREE_MAX_DEPTH. Under
 * root it reads each folder as that folder's owner and writes as the box's user, so a box gains
 * nothing by what it plants. Any thread; the calls block. Descriptors are borrowed and may be
 * O_PATH. A deep tree that is rearranged during a walk can fail with CUBBY_BUSY. */
#ifndef BOX_TREE_TREE_H
#define BOX_TREE_TREE_H

#include <cubby/wait.h>
#include <sys/types.h>

#define TREE_MAX_DEPTH 1000000

typedef struct tree_size {
    int64_t bytes; /* Disk used: holes are free, and hard links share their file's blocks. */
    int64_t entries;
} tree_size;

/* Measures what is in the folder. On failure `size` holds what was counted so far. */
int tree_measure(int folder_fd, cubby_wait wait, tree_size *size, cubby_error *error);

/* Whether the folder was read to its end, and holds nothing but folders. */
bool tree_has_only_folders(int folder_fd, cubby_wait wait);

/* Removes `name` (one path part, of any type) with all that is in it. A missing one is fine. */
int tree_remove(int parent_fd, const char *name, cubby_wait wait, cubby_error *error);

/* Removes what is in the folder. */
int tree_empty(int folder_fd, cubby_wait wait, cubby_error *error);

typedef struct tree_target {
    int folder_fd; /* The user must be able to write in it. */
    uid_t uid;     /* Who owns what is made, if this process is root: see engine_box_user(). */
    gid_t gid;
    int64_t max_bytes;   /* More is CUBBY_LIMIT. 0 is no limit. */
    bool keeps_original; /* For tree_move(), which then only copies. */
    bool is_layer;       /* Keeps the marks by which an overlay's layer hides what is beneath it. */
} tree_target;

/* Copies what is in a folder into the target, which must hold none of the same names. Keeps
 * symbolic links, holes, modification times and modes, less the setuid and setgid bits. Hard links
 * become separate files. On failure a part may have been copied. */
int tree_clone(int folder_fd, const tree_target *target, cubby_wait wait, cubby_error *error);

/* Moves the folder `name` to the relative `path` in the target, on any file system, making the
 * parents. It appears whole and synced before the original goes, or not at all. CUBBY_EXISTS if
 * `path` is taken, CUBBY_NOT_FOUND if `name` is missing, CUBBY_INVALID if it is no folder or a
 * part of `path` is a link. */
int tree_move(int parent_fd, const char *name, const tree_target *target, const char *path,
              cubby_wait wait, cubby_error *error);

#endif
