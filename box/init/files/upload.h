/* Writing a file so that it shows whole or not at all. The bytes gather in a file with no name,
 * which vanishes by itself if the service is killed. */
#ifndef BOX_INIT_FILES_UPLOAD_H
#define BOX_INIT_FILES_UPLOAD_H

#include "box/init/files/place.h"

typedef struct upload_target {
    const char *path;
    bool append;
    bool no_links;
    mode_t mode; /* 0 keeps the file's. */
    bool unsynced;
    bool only_new; /* Finishing fails with CUBBY_EXISTS if anything has the name. */
} upload_target;

typedef struct upload {
    place place;
    int draft_fd;
    bool in_place; /* The draft is copied into the file, instead of taking its name. */
    bool append;
    bool unsynced;
    bool only_new;
    mode_t mode;
    size_t dirty_bytes;
    char *path;
} upload;

#define UPLOAD_NONE ((struct upload){.place.folder_fd = -1, .draft_fd = -1})
#define AUTO_UPLOAD CUBBY_CLEANUP(upload_clear)
void upload_clear(upload *upload);

/* A failure, or finishing, clears the upload. Only after CUBBY_EXISTS it stays, for another name.
 */
int upload_begin(upload *upload, const upload_target *target, cubby_error *error);
int upload_write(upload *upload, cubby_text bytes, cubby_error *error);
int upload_finish(upload *upload, cubby_error *error);

#endif
