/* Drafts, and how they become files. */
#include "box/init/files/upload.h"

#include "sdk/core/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>

/* So that the last sync of a large file is no long silence. */
#define MAX_DIRTY_BYTES ((size_t)32 << 20)

void upload_clear(upload *upload) {
    place_clear(&upload->place);
    cubby_fd_clear(&upload->draft_fd);
    free(upload->path);
    *upload = UPLOAD_NONE;
}

static int cannot_write(const upload *upload, cubby_error *error) {
    return cubby_fail_errno(error, "cannot write %s", upload->path);
}

/* Finds the file's place, past a link if that is allowed. Gives 1 if the file is there. */
static int find_target(upload *upload, bool no_links, struct stat *status, cubby_error *error) {
    place *place = &upload->place;
    if (cubby_text_ends_with(cubby_text_of(upload->path), "/")) {
        return cubby_fail(error, CUBBY_INVALID, "%s is a directory's path: add the file's name",
                          upload->path);
    }
    CUBBY_TRY(place_find(upload->path, PLACE_MAKE | (no_links ? PLACE_NO_LINKS : 0), place, error));
    if (fstatat(place->folder_fd, place->name, status, AT_SYMLINK_NOFOLLOW) < 0) {
        return errno == ENOENT ? 0 : cannot_write(upload, error);
    }
    if (upload->only_new) {
        return 0;
    }
    if (S_ISLNK(status->st_mode) && !no_links) {
        CUBBY_AUTO_FREE char *resolved = realpath(upload->path, NULL);
        if (!resolved || stat(resolved, status) < 0) {
            return place_fail(upload->path, error);
        }
        place_clear(place);
        CUBBY_TRY(place_find(resolved, 0, place, error));
    }
    CUBBY_TRY(place_check_regular(upload->path, status, error));
    return faccessat(place->folder_fd, place->name, W_OK, 0) < 0 ? cannot_write(upload, error) : 1;
}

static void passing_name(char name[static 32]) {
    (void)snprintf(name, 32, ".cubby-%08x%08x", arc4random(), arc4random());
}

/* For a file system that has no O_TMPFILE. */
static int open_unlinked(int folder_fd) {
    char name[32];
    passing_name(name);
    int fd = openat(folder_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0) {
        unlinkat(folder_fd, name, 0);
    }
    return fd;
}

static int open_draft(upload *upload, const upload_target *target, cubby_error *error) {
    upload->path = strdup(target->path);
    if (!upload->path) {
        return cubby_fail_memory(error);
    }
    struct stat status = {0};
    upload->only_new = target->only_new;
    int exists = find_target(upload, target->no_links, &status, error);
    CUBBY_TRY(exists);
    upload->append = target->append;
    upload->unsynced = target->unsynced;
    upload->mode = target->mode ? target->mode : exists ? status.st_mode & 07777 : 0664;

    /* A new inode would cut the file off from its other names, and from whoever appends to it. */
    upload->in_place = exists && (target->append || status.st_nlink > 1);
    upload->draft_fd = openat(upload->place.folder_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (upload->draft_fd < 0 && errno == EOPNOTSUPP) {
        upload->in_place = true;
        upload->draft_fd = open_unlinked(upload->place.folder_fd);
    }
    if (upload->draft_fd < 0 && exists && errno == EACCES) {
        upload->in_place = true;
        upload->draft_fd = memfd_create("draft", MFD_CLOEXEC);
    }
    return upload->draft_fd < 0 ? cannot_write(upload, error) : 0;
}

static int clear_on_failure(upload *upload, int result) {
    if (result < 0) {
        upload_clear(upload);
    }
    return result;
}

int upload_begin(upload *upload, const upload_target *target, cubby_error *error) {
    upload_clear(upload);
    return clear_on_failure(upload, open_draft(upload, target, error));
}

static int check_begun(const upload *upload, cubby_error *error) {
    return upload->path ? 0 : cubby_fail(error, CUBBY_INVALID, "no upload has begun");
}

int upload_write(upload *upload, cubby_text bytes, cubby_error *error) {
    CUBBY_TRY(check_begun(upload, error));
    int result = fd_write_all(upload->draft_fd, bytes, cubby_wait_forever(), upload->path, error);
    upload->dirty_bytes += upload->unsynced || upload->in_place ? 0 : bytes.size;
    if (result == 0 && upload->dirty_bytes >= MAX_DIRTY_BYTES) {
        upload->dirty_bytes = 0;
        result = fdatasync(upload->draft_fd) < 0 ? cannot_write(upload, error) : 0;
    }
    return clear_on_failure(upload, result);
}

static int rename_draft(const upload *upload, cubby_error *error) {
    int folder_fd = upload->place.folder_fd;
    char draft[32];
    char passing[32];
    (void)snprintf(draft, sizeof draft, "/proc/self/fd/%d", upload->draft_fd);
    passing_name(passing);
    const char *name = upload->only_new ? upload->place.name : passing;
    if (fchmod(upload->draft_fd, upload->mode) < 0 ||
        (!upload->unsynced && fsync(upload->draft_fd) < 0) ||
        linkat(AT_FDCWD, draft, folder_fd, name, AT_SYMLINK_FOLLOW) < 0) {
        return cannot_write(upload, error);
    }
    if (!upload->only_new && renameat(folder_fd, passing, folder_fd, upload->place.name) < 0) {
        int result = cannot_write(upload, error);
        unlinkat(folder_fd, passing, 0);
        return result;
    }
    return 0;
}

static int copy_draft_to(const upload *upload, int fd, cubby_error *error) {
    off_t size = lseek(upload->draft_fd, 0, SEEK_END);
    off_t start = lseek(fd, 0, upload->append ? SEEK_END : SEEK_SET);

    /* The limit may have fallen since the draft was written, and would stop the copy halfway. */
    struct rlimit most;
    if (start >= 0 && getrlimit(RLIMIT_FSIZE, &most) == 0 &&
        (rlim_t)(start + size) > most.rlim_cur && size > 0) {
        errno = EFBIG;
        return cannot_write(upload, error);
    }

    /* Taking the room first means that a full disk leaves the file as it was. */
    if (start < 0 ||
        (size > 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, start, size) < 0 && errno != EOPNOTSUPP)) {
        return cannot_write(upload, error);
    }
    for (off_t at = 0; at < size;) {
        if (sendfile(fd, upload->draft_fd, &at, (size_t)(size - at)) <= 0) {
            int result = cannot_write(upload, error);
            /* Half of an addition is worse than none. */
            return upload->append && ftruncate(fd, start) < 0 ? cannot_write(upload, error)
                                                              : result;
        }
    }
    if ((!upload->append && ftruncate(fd, size) < 0) || fchmod(fd, upload->mode) < 0 ||
        fsync(fd) < 0) {
        return cannot_write(upload, error);
    }
    return 0;
}

static int copy_draft(const upload *upload, cubby_error *error) {
    int flags = O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    CUBBY_AUTO_CLOSE int fd = openat(upload->place.folder_fd, upload->place.name,
                                     flags | (upload->only_new ? O_EXCL : 0), upload->mode);
    int result = fd < 0 ? cannot_write(upload, error) : copy_draft_to(upload, fd, error);
    if (result < 0 && fd >= 0 && upload->only_new) {
        unlinkat(upload->place.folder_fd, upload->place.name, 0);
    }
    return result;
}

int upload_finish(upload *upload, cubby_error *error) {
    CUBBY_TRY(check_begun(upload, error));
    place *place = &upload->place;
    if (upload->only_new &&
        fstatat(place->folder_fd, place->name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0) {
        errno = EEXIST;
        return cannot_write(upload, error);
    }
    int result = upload->in_place ? copy_draft(upload, error) : rename_draft(upload, error);
    if (result != CUBBY_EXISTS) {
        upload_clear(upload);
    }
    return result;
}
