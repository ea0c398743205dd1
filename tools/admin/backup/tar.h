/* Writes entries to a tar stream, keeping holes and hard links. One thread; the calls block. */
#ifndef TOOLS_ADMIN_BACKUP_TAR_H
#define TOOLS_ADMIN_BACKUP_TAR_H

#include "tools/admin/backup/checksum.h"

#include <cubby/error.h>
#include <cubby/text.h>
#include <sys/stat.h>

typedef struct tar {
    struct archive *archive;
    struct archive_entry_linkresolver *links;
    checksum *checksum; /* Of all that tar_add_file() has stored. */
    size_t short_names; /* How many are in BACKUP_SHORT_NAMES. */
    int64_t bytes;      /* Of files, less their holes. */
} tar;

/* Start from {0}, and clear it even after a failure. */
int tar_init(tar *tar, int fd, cubby_error *error);
int tar_finish(tar *tar, cubby_error *error);
void tar_clear(tar *tar);

/* No later entry becomes a hard link to an earlier one. */
void tar_forget_links(tar *tar);

int tar_add_folder(tar *tar, const char *path, const struct stat *status, bool is_opaque,
                   cubby_error *error);

/* Adds a whiteout, or with `target` a symbolic link. */
int tar_add_name(tar *tar, const char *path, const struct stat *status, const char *target,
                 cubby_error *error);

/* Adds status->st_size bytes of `fd`. If it shrinks meanwhile, zeros make up the rest. */
int tar_add_file(tar *tar, const char *path, const struct stat *status, int fd, cubby_error *error);

int tar_add_text(tar *tar, const char *path, cubby_text text, cubby_error *error);

#endif
