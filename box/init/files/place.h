/* Finding and opening what a path names, with errors that a model can act on. */
#ifndef BOX_INIT_FILES_PLACE_H
#define BOX_INIT_FILES_PLACE_H

#include <cubby/value.h>
#include <limits.h>
#include <sys/stat.h>

/* The folder that holds a path's last part, and that part. */
typedef struct place {
    int folder_fd;
    char name[NAME_MAX + 1];
} place;

enum {
    PLACE_NO_LINKS = 1, /* Refuse a symbolic link at any level. */
    PLACE_MAKE = 2,     /* Make missing folders. */
};

#define AUTO_PLACE CUBBY_CLEANUP(place_clear)
void place_clear(place *place);
int place_find(const char *path, int flags, place *place, cubby_error *error);

/* Appends the path that is meant. A name that is not UTF-8 is shown with U+FFFD, so a missing part
 * with that character means the entry that is shown so. Fails if several are. With `any_form`, a
 * missing part also means the same name in NFC, or in NFD as a Mac stores it. */
int place_resolve(cubby_text path, bool any_form, cubby_buffer *meant, cubby_error *error);

/* Fails unless `status` is a regular file's. */
int place_check_regular(const char *path, const struct stat *status, cubby_error *error);

/* Opens a regular file for reading, and never blocks on another kind. */
int place_open_file(const char *path, int flags, int *fd, struct stat *status, cubby_error *error);

/* Fails by errno. For a missing path, names what is there under nearly the same name. */
int place_fail(const char *path, cubby_error *error);

/* A folder's names, as an array of bytes values in byte order. Takes at most `max_count`, and sets
 * errno on failure. */
int place_list(const char *path, size_t max_count, cubby_value **names);

#endif
