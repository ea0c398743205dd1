/* The end of a copy that is on this machine. A box chooses the names that are written, so they are
 * reached part by part, through no link. */
#include "box/files/copy/side.h"

#include "box/tree/walk.h"
#include "sdk/core/file.h"

#include <cubby/encoding.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define KEPT_MODE_BITS 0775

void copy_side_clear(copy_side *side) {
    if (side->draft_name[0]) {
        unlinkat(side->folder_fd, side->draft_name, 0);
        side->draft_name[0] = '\0';
    }
    cubby_fd_clear(&side->fd);
    cubby_fd_clear(&side->folder_fd);
}

static int cannot(const char *verb, const copy_side *side, const char *path, cubby_error *error) {
    int cause = errno;
    copy_path whole = copy_path_join(side->root, path);
    errno = cause;
    return cubby_fail_errno(error, "cannot %s %s", verb, whole.text);
}

static void listing_clear(DIR **listing) {
    if (*listing) {
        closedir(*listing);
    }
}

static int list(copy_side *side, const char *path, copy_visit *visit, void *user,
                cubby_error *error) {
    CUBBY_CLEANUP(listing_clear) DIR *listing = opendir(copy_path_join(side->root, path).text);
    for (const struct dirent *entry; listing && (errno = 0, entry = readdir(listing));) {
        struct stat status;
        if (!walk_name_is_plain(entry->d_name)) {
            continue;
        }
        if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
            return cannot("read", side, copy_path_join(path, entry->d_name).text, error);
        }
        time_t modified =
            status.st_mtime >= 0 && status.st_mtime < UINT32_MAX ? status.st_mtime : 0;
        file_info info = {S_ISREG(status.st_mode), S_ISDIR(status.st_mode), status.st_size,
                          status.st_mode & 0777, modified * 1000000000};
        CUBBY_TRY(visit(user, entry->d_name, &info, error));
    }
    return errno ? cannot("read", side, path, error) : 0;
}

static int select_file(copy_side *side, const char *path, cubby_error *error) {
    copy_side_clear(side);
    side->fd = open(copy_path_join(side->root, path).text,
                    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return side->fd < 0 ? cannot("read", side, path, error) : 0;
}

static int read_file(copy_side *side, int64_t offset, cubby_buffer *out, cubby_error *error) {
    size_t before = out->size;
    char *room = cubby_buffer_extend(out, FILES_CHUNK_BYTES);
    CUBBY_TRY(cubby_buffer_check(out, "a file's bytes", error));
    ssize_t count = pread(side->fd, room, FILES_CHUNK_BYTES, offset);
    if (count < 0) {
        return cannot("read a file in", side, "", error);
    }
    cubby_buffer_truncate(out, before + (size_t)count);
    return 0;
}

/* Opens, as `folder_fd`, the folder that the first `size` bytes of `path` name. */
static int enter(copy_side *side, const char *path, size_t size, cubby_error *error) {
    copy_side_clear(side);
    side->folder_fd = open(side->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (side->folder_fd < 0) {
        CUBBY_TRY(folder_open_made(AT_FDCWD, side->root, 0777, &side->folder_fd, error));
    }
    for (size_t at = 0; at < size; at += strcspn(path + at, "/") + 1) {
        CUBBY_AUTO_FREE char *part = strndup(path + at, strcspn(path + at, "/"));
        CUBBY_AUTO_CLOSE int parent_fd = cubby_fd_move(&side->folder_fd);
        if (part && (mkdirat(parent_fd, part, 0777) == 0 || errno == EEXIST)) {
            side->folder_fd =
                openat(parent_fd, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        }
        if (side->folder_fd < 0) {
            return cannot("make the folders of", side, path, error);
        }
    }
    return 0;
}

static int make_folder(copy_side *side, const char *path, cubby_error *error) {
    return enter(side, path, strlen(path), error);
}

static int set_folder_mode(copy_side *side, const char *path, int64_t mode, cubby_error *error) {
    CUBBY_TRY(make_folder(side, path, error));
    return chmod(descriptor_path_of(side->folder_fd).text, (mode_t)mode & KEPT_MODE_BITS) < 0
               ? cannot("set the mode of", side, path, error)
               : 0;
}

static const char *name_draft(copy_side *side) {
    char random[17];
    cubby_random_hex(random, sizeof random);
    (void)snprintf(side->draft_name, sizeof side->draft_name, ".cubby-%s", random);
    return side->draft_name;
}

/* Where the file system allows, the draft has no name, so that not even SIGKILL leaves one. */
static int begin(copy_side *side, const char *path, int64_t mode, cubby_error *error) {
    const char *name = basename(path);
    CUBBY_TRY(enter(side, path, (size_t)(name - path), error));
    if ((size_t)snprintf(side->name, sizeof side->name, "%s", name) > NAME_MAX) {
        errno = ENAMETOOLONG;
        return cannot("write", side, path, error);
    }
    mode_t kept = mode ? (mode_t)mode & KEPT_MODE_BITS : 0666;
    side->fd = openat(side->folder_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, kept);
    if (side->fd < 0 && errno == EOPNOTSUPP) {
        side->fd = openat(side->folder_fd, name_draft(side),
                          O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kept);
    }
    if (side->fd < 0) {
        return cannot("write", side, path, error);
    }
    if (mode) {
        (void)fchmod(side->fd, kept); /* Past the umask. Some file systems have no modes. */
    }
    return 0;
}

static int write_file(copy_side *side, cubby_text bytes, cubby_error *error) {
    return fd_write_all(side->fd, bytes, side->wait, side->name, error);
}

static int finish(copy_side *side, cubby_error *error) {
    if ((!side->draft_name[0] &&
         linkat(AT_FDCWD, descriptor_path_of(side->fd).text, side->folder_fd, name_draft(side),
                AT_SYMLINK_FOLLOW) < 0) ||
        renameat(side->folder_fd, side->draft_name, side->folder_fd, side->name) < 0) {
        return cubby_fail_errno(error, "cannot write %s in %s", side->name, side->root);
    }
    side->draft_name[0] = '\0';
    return 0;
}

copy_side copy_side_here(const char *root, cubby_wait wait) {
    static const copy_operations operations = {
        list, select_file, read_file, make_folder, set_folder_mode, begin, write_file, finish};
    return (copy_side){&operations, root, wait, .fd = -1, .folder_fd = -1};
}
