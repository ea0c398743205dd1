/* Unpacks a tarball with libarchive, as the target's user. */
#include "box/tree/tarball.h"

#include "box/tree/libarchive.h"
#include "box/tree/walk.h"

#define MAX_ENTRIES 5000000
#define OPTIONS                                                                      \
    (ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_SYMLINKS | \
     ARCHIVE_EXTRACT_SECURE_NODOTDOT | ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS)

static int entry_unpack(struct archive *in, struct archive_entry *entry, struct archive *disk,
                        cubby_error *error) {
    mode_t type = libarchive.entry_filetype(entry);
    if (S_ISCHR(type) || S_ISBLK(type) || S_ISFIFO(type) || S_ISSOCK(type)) {
        return 0;
    }
    /* With one user and no capabilities, a box's root gets by on the owner's rights alone. */
    mode_t rights = S_ISDIR(type) ? S_IRWXU : S_IRUSR;
    libarchive.entry_set_perm(entry,
                              (libarchive.entry_perm(entry) | rights) & (ACCESSPERMS | S_ISVTX));
    const char *path = libarchive.entry_pathname(entry);
    return libarchive.read_extract2(in, entry, disk) == ARCHIVE_OK
               ? 0
               : libarchive_fail(in, path == NULL ? "an entry" : path, error);
}

int tarball_unpack(int fd, const tree_target *target, cubby_error *error) {
    CUBBY_TRY(libarchive_load(error));
    if (fchdir(target->folder_fd) < 0) {
        return cubby_fail_errno(error, "cannot enter the folder to unpack into");
    }
    AUTO_IDENTITY identity before = identity_assume(target->uid, target->gid);
    CUBBY_CLEANUP(libarchive_clear) struct archive *in = libarchive.read_new();
    CUBBY_CLEANUP(libarchive_clear) struct archive *disk = libarchive.write_disk_new();
    if (in == NULL || disk == NULL) {
        return cubby_fail_memory(error);
    }
    libarchive.read_support_filter_all(in);
    libarchive.read_support_format_tar(in);
    libarchive.write_disk_set_options(disk, OPTIONS);
    int status = libarchive.read_open_fd(in, fd, 256 << 10);
    int64_t room = target->max_bytes > 0 ? target->max_bytes : INT64_MAX;
    struct archive_entry *entry;
    for (int count = 0; status >= ARCHIVE_WARN; count++) {
        status = libarchive.read_next_header(in, &entry);
        if (status == ARCHIVE_EOF) {
            return libarchive.write_close(disk) == ARCHIVE_OK
                       ? 0
                       : libarchive_fail(disk, "cannot finish unpacking", error);
        }
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN) {
            break;
        }
        if (count == MAX_ENTRIES || libarchive.entry_size(entry) > room) {
            return cubby_fail(error, CUBBY_LIMIT,
                              "it holds over %d files or the %lld bytes there is room for",
                              MAX_ENTRIES, (long long)target->max_bytes);
        }
        room -= libarchive.entry_size(entry);
        CUBBY_TRY(entry_unpack(in, entry, disk, error));
    }
    return libarchive_fail(in, "it is not a whole tarball", error);
}
