/* Copying and moving trees. A move is always a copy: a renamed file would keep its old owner, and
 * stay open to whoever had it open or linked. */
#include "box/tree/walk.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

#define KEPT_MODE_BITS 01777
#define STEP_BYTES ((off_t)8 << 20)

typedef struct cloning {
    const tree_target *target;
    cubby_wait wait;
    bool synced;
    descent folders;
    int64_t bytes;
} cloning;

static int charge(cloning *job, int64_t bytes, cubby_error *error) {
    job->bytes += bytes;
    if (job->target->max_bytes > 0 && job->bytes > job->target->max_bytes) {
        return cubby_fail(error, CUBBY_LIMIT, "the files take more than the limit of %lld bytes",
                          (long long)job->target->max_bytes);
    }
    return cubby_wait_check(job->wait, "copying a box's files", error);
}

static int clone_bytes(cloning *job, int from, int to, off_t size, cubby_error *error) {
    off_t at = 0;
    while ((at = lseek(from, at, SEEK_DATA)) >= 0 && at < size) {
        off_t hole = lseek(from, at, SEEK_HOLE);
        if (hole <= at) {
            break;
        }
        off_t step = hole - at < STEP_BYTES ? hole - at : STEP_BYTES;
        CUBBY_TRY(charge(job, step, error));
        ssize_t sent = lseek(to, at, SEEK_SET) < 0 ? -1 : sendfile(to, from, &at, (size_t)step);
        if (sent < 0) {
            return cubby_fail_errno(error, "cannot copy a file");
        }
        if (sent == 0) {
            break;
        }
    }
    if ((at < 0 && errno != ENXIO) || ftruncate(to, size) < 0) {
        return cubby_fail_errno(error, "cannot copy a file");
    }
    return 0;
}

static int finish_entry(const cloning *job, int fd, const struct stat *original,
                        cubby_error *error) {
    struct timespec times[] = {original->st_atim, original->st_mtim};
    if (fchmod(fd, original->st_mode & KEPT_MODE_BITS) < 0 || futimens(fd, times) < 0 ||
        (job->synced && fsync(fd) < 0)) {
        return cubby_fail_errno(error, "cannot finish a copy");
    }
    return 0;
}

static int finish_folder(const cloning *job, int path_fd, const struct stat *original,
                         cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd = openat(path_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        return cubby_fail_errno(error, "cannot finish a folder's copy");
    }
    return finish_entry(job, fd, original, error);
}

static int clone_file(cloning *job, const walk_entry *entry, cubby_error *error) {
    CUBBY_AUTO_CLOSE int from = -1;
    struct stat status;
    CUBBY_TRY(walk_file_open(entry, &from, &status, error));
    if (from < 0) {
        return 0;
    }
    AUTO_IDENTITY identity before = identity_assume(job->target->uid, job->target->gid);
    CUBBY_AUTO_CLOSE int to = openat(descent_top(&job->folders)->fd, entry->name,
                                     O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0) {
        return cubby_fail_errno(error, "cannot make the copy of %s", entry->name);
    }
    CUBBY_TRY(clone_bytes(job, from, to, status.st_size, error));
    return finish_entry(job, to, &status, error);
}

static int clone_link(cloning *job, const walk_entry *entry, cubby_error *error) {
    char text[PATH_MAX];
    ssize_t size = readlinkat(entry->folder_fd, entry->name, text, sizeof text - 1);
    if (size < 0) {
        return errno == ENOENT ? 0 : cubby_fail_errno(error, "cannot read %s", entry->name);
    }
    text[size] = '\0';
    AUTO_IDENTITY identity before = identity_assume(job->target->uid, job->target->gid);
    int folder_fd = descent_top(&job->folders)->fd;
    struct timespec times[] = {entry->status->st_atim, entry->status->st_mtim};
    if (symlinkat(text, folder_fd, entry->name) < 0 ||
        utimensat(folder_fd, entry->name, times, AT_SYMLINK_NOFOLLOW) < 0) {
        return cubby_fail_errno(error, "cannot make the copy of %s", entry->name);
    }
    return 0;
}

/* A whiteout is the device 0:0, which opens nothing and which anyone may make. */
static int clone_whiteout(cloning *job, const walk_entry *entry, cubby_error *error) {
    AUTO_IDENTITY identity before = identity_assume(job->target->uid, job->target->gid);
    return mknodat(descent_top(&job->folders)->fd, entry->name, S_IFCHR, 0) < 0
               ? cubby_fail_errno(error, "cannot make the copy of %s", entry->name)
               : 0;
}

static int clone_other(void *user, const walk_entry *entry, cubby_error *error) {
    if (((cloning *)user)->target->is_layer && walk_is_whiteout(entry->status)) {
        return clone_whiteout(user, entry, error);
    }
    if (S_ISLNK(entry->status->st_mode)) {
        return clone_link(user, entry, error);
    }
    return S_ISREG(entry->status->st_mode) ? clone_file(user, entry, error) : 0;
}

static int enter_folder(void *user, const walk_entry *entry, cubby_error *error) {
    cloning *job = user;
    bool opaque = job->target->is_layer && walk_entered_is_opaque(entry);
    AUTO_IDENTITY identity before = identity_assume(job->target->uid, job->target->gid);
    int parent_fd = descent_top(&job->folders)->fd;
    if (mkdirat(parent_fd, entry->name, 0700) < 0) {
        return cubby_fail_errno(error, "cannot make the copy of %s", entry->name);
    }
    CUBBY_TRY(descent_push(&job->folders, parent_fd, entry->name, error));
    descriptor_path made = descriptor_path_of(descent_top(&job->folders)->fd);
    return opaque && setxattr(made.text, WALK_OPAQUE_ATTRIBUTE, "y", 1, 0) < 0
               ? cubby_fail_errno(error, "cannot mark the copy of %s", entry->name)
               : 0;
}

static int leave_folder(void *user, const walk_entry *entry, cubby_error *error) {
    cloning *job = user;
    AUTO_IDENTITY identity before = identity_assume(job->target->uid, job->target->gid);
    descent_level left;
    CUBBY_TRY(descent_pop(&job->folders, &left, error));
    CUBBY_AUTO_CLOSE int fd = left.fd;
    return finish_folder(job, fd, entry->status, error);
}

static const walk_visitor copier = {S_IRUSR | S_IXUSR, clone_other, enter_folder, leave_folder};

static void clone_clear(cloning *job) {
    descent_clear(&job->folders);
}

int tree_clone(int folder_fd, const tree_target *target, cubby_wait wait, cubby_error *error) {
    CUBBY_CLEANUP(clone_clear) cloning job = {target, wait};
    CUBBY_TRY(descent_push(&job.folders, target->folder_fd, NULL, error));
    return walk_tree(folder_fd, &copier, &job, wait, error);
}

/* Goes down to the folder that is to hold `path`, and points `name` at the last part. */
static int make_parents(cloning *job, char *path, const char **name, cubby_error *error) {
    AUTO_IDENTITY identity before = identity_assume(job->target->uid, job->target->gid);
    CUBBY_TRY(descent_push(&job->folders, job->target->folder_fd, NULL, error));
    for (;;) {
        *name = strsep(&path, "/");
        if (!walk_name_is_plain(*name)) {
            return cubby_fail(error, CUBBY_INVALID, "a path has the part \"%s\"", *name);
        }
        if (!path) {
            return 0;
        }
        int parent_fd = descent_top(&job->folders)->fd;
        if (mkdirat(parent_fd, *name, 0755) < 0 && errno != EEXIST) {
            return cubby_fail_errno(error, "cannot make the folder %s", *name);
        }
        CUBBY_TRY(descent_push(&job->folders, parent_fd, *name, error));
    }
}

static int clone_and_rename(cloning *job, const descent_level *source, int parent_fd,
                            const char *draft, const char *name, cubby_error *error) {
    walk_entry root = {-1, draft, &source->status};
    CUBBY_TRY(enter_folder(job, &root, error));
    CUBBY_TRY(walk_tree(source->fd, &copier, job, job->wait, error));
    CUBBY_TRY(leave_folder(job, &root, error));
    AUTO_IDENTITY identity before = identity_assume(job->target->uid, job->target->gid);
    if (renameat2(parent_fd, draft, parent_fd, name, RENAME_NOREPLACE) < 0 ||
        fsync(parent_fd) < 0) {
        return cubby_fail_errno(error, "cannot move files to %s", name);
    }
    return 0;
}

int tree_move(int parent_fd, const char *name, const tree_target *target, const char *path,
              cubby_wait wait, cubby_error *error) {
    if (!walk_name_is_plain(name)) {
        return cubby_fail(error, CUBBY_INVALID, "\"%s\" is not the name of a folder's entry", name);
    }
    AUTO_DESCENT descent source = {0};
    CUBBY_TRY(descent_push(&source, parent_fd, name, error));
    CUBBY_AUTO_FREE char *parts = strdup(path);
    if (!parts) {
        return cubby_fail_memory(error);
    }
    CUBBY_CLEANUP(clone_clear) cloning job = {target, wait, .synced = true};
    const char *new_name = NULL;
    CUBBY_TRY(make_parents(&job, parts, &new_name, error));
    CUBBY_AUTO_CLOSE int new_parent_fd =
        openat(descent_top(&job.folders)->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (new_parent_fd < 0) {
        return cubby_fail_errno(error, "cannot open the folder of %s", path);
    }
    char draft[24] = ".cubby-";
    cubby_random_hex(draft + strlen(draft), sizeof draft - strlen(draft));
    int result =
        clone_and_rename(&job, descent_top(&source), new_parent_fd, draft, new_name, error);
    if (result < 0) {
        AUTO_IDENTITY identity before = identity_assume(target->uid, target->gid);
        (void)tree_remove(new_parent_fd, draft, cubby_wait_forever(), NULL);
        return result;
    }
    return target->keeps_original ? 0 : tree_remove(parent_fd, name, wait, error);
}
