/* One end of a copy: a folder in a box, or on this machine. Paths are relative to its root, which
 * is "". One thread at a time; calls block. */
#ifndef BOX_FILES_COPY_SIDE_H
#define BOX_FILES_COPY_SIDE_H

#include "box/files/files.h"

#include <limits.h>

typedef struct copy_side copy_side;

/* `info` has the kind, size, mode and time of the entry itself, not of what it links to. */
typedef int copy_visit(void *user, const char *name, const file_info *info, cubby_error *error);

typedef struct copy_operations {
    int (*list)(copy_side *side, const char *path, copy_visit *visit, void *user,
                cubby_error *error);
    int (*select)(copy_side *side, const char *path, cubby_error *error);
    /* Appends up to FILES_CHUNK_BYTES of the selected file; nothing only at its end. */
    int (*read)(copy_side *side, int64_t offset, cubby_buffer *out, cubby_error *error);

    int (*make_folder)(copy_side *side, const char *path, cubby_error *error);
    int (*set_folder_mode)(copy_side *side, const char *path, int64_t mode, cubby_error *error);

    /* A file shows only once it is finished. Missing parents are made. Mode 0 is the usual one. */
    int (*begin)(copy_side *side, const char *path, int64_t mode, cubby_error *error);
    int (*write)(copy_side *side, cubby_text bytes, cubby_error *error);
    int (*finish)(copy_side *side, cubby_error *error);
} copy_operations;

struct copy_side {
    const copy_operations *operations;
    const char *root;
    cubby_wait wait;

    files *files; /* In a box. */

    int fd; /* On this machine: the selected file or the draft, and where that is to go. */
    int folder_fd;
    char name[NAME_MAX + 1];
    char draft_name[32];
};

/* Both are borrowed, and `root` need not exist yet. */
copy_side copy_side_in_box(files *files, const char *root, cubby_wait wait);

/* Below the root it follows no link, and makes nothing that every user may write. */
copy_side copy_side_here(const char *root, cubby_wait wait);

/* For such a side. It abandons an unfinished file, which leaves nothing. */
#define AUTO_COPY_SIDE CUBBY_CLEANUP(copy_side_clear)
void copy_side_clear(copy_side *side);

/* A path with the root before it. One that is too long stays too long for any call. */
typedef struct copy_path {
    char text[PATH_MAX + 2];
} copy_path;
copy_path copy_path_join(const char *root, const char *path);

#endif
