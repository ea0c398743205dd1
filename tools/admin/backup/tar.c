/* The pax format through libarchive. Names are written as the bytes that they are. */
#include "tools/admin/backup/tar.h"

#include "box/tree/libarchive.h"
#include "box/tree/walk.h"
#include "tools/admin/backup/backup.h"

#include <cubby/buffer.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#define CANNOT_WRITE "cannot write the backup"
#define STEP_BYTES (256 << 10)
#define SHORT_PATH_BYTES 100 /* What a plain tar header holds. */
#define MAX_EXTENTS 65536    /* A file's later holes are written out as zeros. */

typedef struct extent {
    off_t start, end;
} extent;

int tar_init(tar *tar, int fd, cubby_error *error) {
    CUBBY_TRY(libarchive_load(error));
    tar->archive = libarchive.write_new();
    tar->checksum = checksum_new();
    if (!tar->archive || !tar->checksum) {
        return cubby_fail_memory(error);
    }
    if (libarchive.write_set_format_pax_restricted(tar->archive) != ARCHIVE_OK ||
        libarchive.write_set_options(tar->archive, "hdrcharset=BINARY") != ARCHIVE_OK ||
        libarchive.write_open_fd(tar->archive, fd) != ARCHIVE_OK) {
        return libarchive_fail(tar->archive, CANNOT_WRITE, error);
    }
    return 0;
}

int tar_finish(tar *tar, cubby_error *error) {
    return libarchive.write_close(tar->archive) == ARCHIVE_OK
               ? 0
               : libarchive_fail(tar->archive, CANNOT_WRITE, error);
}

static void resolver_clear(struct archive_entry_linkresolver **resolver) {
    if (*resolver) {
        libarchive.entry_linkresolver_free(CUBBY_MOVE(*resolver));
    }
}

void tar_forget_links(tar *tar) {
    resolver_clear(&tar->links);
}

void tar_clear(tar *tar) {
    tar_forget_links(tar);
    libarchive_clear(&tar->archive);
    checksum_free(CUBBY_MOVE(tar->checksum));
}

static int entry_make(const char *path, const struct stat *status, struct archive_entry **entry,
                      cubby_error *error) {
    *entry = libarchive.entry_new();
    if (!*entry) {
        return cubby_fail_memory(error);
    }
    libarchive.entry_copy_stat(*entry, status);
    libarchive.entry_copy_pathname(*entry, path);
    libarchive.entry_set_perm(*entry, status->st_mode & (ACCESSPERMS | S_ISVTX));
    libarchive.entry_unset_atime(*entry);
    libarchive.entry_unset_ctime(*entry);
    return 0;
}

static int header_write(tar *tar, struct archive_entry *entry, cubby_error *error) {
    return libarchive.write_header(tar->archive, entry) >= ARCHIVE_WARN
               ? 0
               : libarchive_fail(tar->archive, CANNOT_WRITE, error);
}

static int data_write(tar *tar, const void *data, size_t size, cubby_error *error) {
    return libarchive.write_data(tar->archive, data, size) >= 0
               ? 0
               : libarchive_fail(tar->archive, CANNOT_WRITE, error);
}

int tar_add_name(tar *tar, const char *path, const struct stat *status, const char *target,
                 cubby_error *error) {
    CUBBY_CLEANUP(libarchive_entry_clear) struct archive_entry *entry = NULL;
    CUBBY_TRY(entry_make(path, status, &entry, error));
    libarchive.entry_copy_symlink(entry, target);
    return header_write(tar, entry, error);
}

int tar_add_folder(tar *tar, const char *path, const struct stat *status, bool is_opaque,
                   cubby_error *error) {
    CUBBY_CLEANUP(libarchive_entry_clear) struct archive_entry *entry = NULL;
    CUBBY_TRY(entry_make(path, status, &entry, error));
    if (is_opaque) {
        libarchive.entry_xattr_add_entry(entry, WALK_OPAQUE_ATTRIBUTE, "y", 1);
    }
    return header_write(tar, entry, error);
}

int tar_add_text(tar *tar, const char *path, cubby_text text, cubby_error *error) {
    struct stat status = {
        .st_mode = S_IFREG | 0600, .st_size = (off_t)text.size, .st_mtime = time(NULL)};
    CUBBY_TRY(tar_add_name(tar, path, &status, NULL, error));
    return data_write(tar, text.data, text.size, error);
}

/* The last extent ends at `size`, and is empty if the file ends with a hole. */
static void extents_find(int fd, off_t size, cubby_buffer *extents) {
    extent found = {0, 0};
    do {
        off_t start = lseek(fd, found.end, SEEK_DATA);
        found.start = start >= 0 ? MIN(start, size) : errno == ENXIO ? size : found.end;
        off_t end = lseek(fd, found.start, SEEK_HOLE);
        bool is_last = extents->size == (MAX_EXTENTS - 1) * sizeof found || end <= found.start;
        found.end = is_last ? size : MIN(end, size);
    } while (cubby_buffer_append(extents, &found, sizeof found) == 0 && found.end < size);
}

/* libarchive wants to be handed the holes too, and passes over them. */
static int extent_write(tar *tar, int fd, off_t at, extent data, cubby_error *error) {
    static char bytes[STEP_BYTES];
    while (at < data.end) {
        bool is_hole = at < data.start;
        size_t step = (size_t)MIN((is_hole ? data.start : data.end) - at, STEP_BYTES);
        ssize_t got = is_hole ? (ssize_t)step : pread(fd, bytes, step, at);
        if (got < 0) {
            return cubby_fail_errno(error, "cannot read a file");
        }
        if (got == 0) {
            memset(bytes, 0, step);
            got = (ssize_t)step;
        }
        if (!is_hole) {
            checksum_add_bytes(tar->checksum, at, (cubby_text){bytes, (size_t)got});
        }
        CUBBY_TRY(data_write(tar, bytes, (size_t)got, error));
        at += got;
    }
    tar->bytes += data.end - data.start;
    return 0;
}

/* Makes the entry a hard link, if the resolver has met its inode before. */
static int entry_resolve(struct archive_entry_linkresolver **resolver, struct archive_entry **entry,
                         cubby_error *error) {
    *resolver = *resolver ? *resolver : libarchive.entry_linkresolver_new();
    if (!*resolver) {
        return cubby_fail_memory(error);
    }
    struct archive_entry *spare = NULL;
    libarchive.entry_linkify(*resolver, entry, &spare);
    return 0;
}

static bool has_holes(const cubby_buffer *found) {
    const extent *first = (const void *)found->data;
    return found->size > sizeof(extent) || first->start > 0;
}

static int content_add(tar *tar, struct archive_entry *entry, int fd, const cubby_buffer *found,
                       cubby_error *error) {
    const extent *extents = (const void *)found->data;
    size_t count = found->size / sizeof(extent);
    for (size_t i = 0; i < count && has_holes(found); i++) {
        libarchive.entry_sparse_add_entry(entry, extents[i].start,
                                          extents[i].end - extents[i].start);
    }
    checksum_begin_file(tar->checksum, libarchive.entry_pathname(entry),
                        libarchive.entry_size(entry));
    CUBBY_TRY(header_write(tar, entry, error));
    for (size_t i = 0; i < count; i++) {
        CUBBY_TRY(extent_write(tar, fd, i > 0 ? extents[i - 1].end : 0, extents[i], error));
    }
    return 0;
}

/* libarchive cuts a long path short if the file has holes, but not if it is a link's. */
static int content_add_by_link(tar *tar, const char *path, struct stat status, int fd,
                               const cubby_buffer *found, cubby_error *error) {
    char short_path[SHORT_PATH_BYTES];
    snprintf(short_path, sizeof short_path, BACKUP_ROOT "/" BACKUP_SHORT_NAMES "/%zu",
             tar->short_names++);
    status.st_nlink = 2;
    CUBBY_CLEANUP(resolver_clear) struct archive_entry_linkresolver *pair = NULL;
    CUBBY_CLEANUP(libarchive_entry_clear) struct archive_entry *file = NULL;
    CUBBY_CLEANUP(libarchive_entry_clear) struct archive_entry *link = NULL;
    CUBBY_TRY(entry_make(short_path, &status, &file, error));
    CUBBY_TRY(entry_resolve(&pair, &file, error));
    CUBBY_TRY(content_add(tar, file, fd, found, error));
    CUBBY_TRY(entry_make(path, &status, &link, error));
    CUBBY_TRY(entry_resolve(&pair, &link, error));
    return header_write(tar, link, error);
}

int tar_add_file(tar *tar, const char *path, const struct stat *status, int fd,
                 cubby_error *error) {
    CUBBY_CLEANUP(libarchive_entry_clear) struct archive_entry *entry = NULL;
    CUBBY_TRY(entry_make(path, status, &entry, error));
    CUBBY_TRY(status->st_nlink > 1 ? entry_resolve(&tar->links, &entry, error) : 0);
    if (libarchive.entry_hardlink(entry)) {
        return header_write(tar, entry, error);
    }
    CUBBY_AUTO_BUFFER cubby_buffer found = cubby_buffer_init(MAX_EXTENTS * sizeof(extent));
    extents_find(fd, status->st_size, &found);
    CUBBY_TRY(cubby_buffer_check(&found, "a file's holes", error));
    return has_holes(&found) && strlen(path) >= SHORT_PATH_BYTES
               ? content_add_by_link(tar, path, *status, fd, &found, error)
               : content_add(tar, entry, fd, &found, error);
}
