/* The walk behind every tree operation. Each folder is listed once: its files are visited at once,
 * and the names of its folders wait on a stack. */
#include "box/tree/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/xattr.h>

/* Levels above this stay open. Below it, the way back is "..", checked against the way down. */
#define OPEN_LEVELS 24
#define MAX_PENDING_BYTES ((size_t)256 << 20)

identity identity_assume(uid_t uid, gid_t gid) {
    if (geteuid() != 0) {
        return (identity){uid, gid};
    }
    gid_t gid_before = (gid_t)setfsgid(gid);
    return (identity){(uid_t)setfsuid(uid), gid_before};
}

void identity_restore(const identity *before) {
    int saved = errno;
    identity_assume(before->uid, before->gid);
    errno = saved;
}

descriptor_path descriptor_path_of(int fd) {
    descriptor_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

bool walk_name_is_plain(const char *name) {
    return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

void descent_clear(descent *descent) {
    for (size_t i = 0; i < descent->depth; i++) {
        cubby_fd_clear(&descent->levels[i].fd);
    }
    free(descent->levels);
    *descent = (struct descent){0};
}

descent_level *descent_top(const descent *descent) {
    return &descent->levels[descent->depth - 1];
}

static int descent_reserve(descent *descent, cubby_error *error) {
    if (descent->depth > TREE_MAX_DEPTH) {
        return cubby_fail(error, CUBBY_LIMIT, "folders are nested over %d deep", TREE_MAX_DEPTH);
    }
    if (descent->depth == descent->capacity) {
        size_t capacity = descent->capacity * 2 + 16;
        descent_level *levels = reallocarray(descent->levels, capacity, sizeof *levels);
        if (!levels) {
            return cubby_fail_memory(error);
        }
        descent->levels = levels;
        descent->capacity = capacity;
    }
    return 0;
}

int descent_push(descent *descent, int parent_fd, const char *name, cubby_error *error) {
    CUBBY_TRY(descent_reserve(descent, error));
    CUBBY_AUTO_CLOSE int fd = name ? openat(parent_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)
                                   : fcntl(parent_fd, F_DUPFD_CLOEXEC, 0);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        return cubby_fail_errno(error, "cannot open the folder %s", name ? name : ".");
    }
    if (!S_ISDIR(status.st_mode)) {
        return cubby_fail(error, CUBBY_INVALID, "%s is not a folder", name ? name : ".");
    }
    if (descent->depth > OPEN_LEVELS) {
        cubby_fd_clear(&descent_top(descent)->fd);
    }
    descent->levels[descent->depth++] = (descent_level){cubby_fd_move(&fd), status, 0};
    return 0;
}

int descent_pop(descent *descent, descent_level *left, cubby_error *error) {
    descent_level *top = descent_top(descent);
    if (descent->depth > 1 && top[-1].fd < 0) {
        CUBBY_AUTO_CLOSE int fd = openat(top->fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
        struct stat status;
        if (fd < 0 || fstat(fd, &status) < 0 || status.st_dev != top[-1].status.st_dev ||
            status.st_ino != top[-1].status.st_ino) {
            return cubby_fail(error, CUBBY_BUSY, "a folder was moved while it was being read");
        }
        top[-1].fd = cubby_fd_move(&fd);
    }
    *left = *top;
    descent->depth--;
    return 0;
}

int walk_file_open(const walk_entry *entry, int *fd, struct stat *status, cubby_error *error) {
    *fd = -1;
    CUBBY_AUTO_CLOSE int path_fd =
        openat(entry->folder_fd, entry->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (path_fd < 0 || fstat(path_fd, status) < 0) {
        return errno == ENOENT ? 0 : cubby_fail_errno(error, "cannot open %s", entry->name);
    }
    if (!S_ISREG(status->st_mode)) {
        return 0;
    }
    descriptor_path path = descriptor_path_of(path_fd);
    mode_t mode = status->st_mode & 07777;
    bool lent = !(mode & S_IRUSR) && chmod(path.text, mode | S_IRUSR) == 0;
    *fd = open(path.text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int result = *fd < 0 ? cubby_fail_errno(error, "cannot read %s", entry->name) : 0;
    if (lent) {
        (void)chmod(path.text, mode);
    }
    return result;
}

bool walk_is_whiteout(const struct stat *status) {
    return S_ISCHR(status->st_mode) && status->st_rdev == 0;
}

bool walk_entered_is_opaque(const walk_entry *entry) {
    descriptor_path path = descriptor_path_of(entry->own_fd);
    mode_t mode = entry->status->st_mode & 07777;
    bool lent = !(mode & S_IRUSR) && chmod(path.text, mode | S_IRUSR) == 0;
    char value;
    bool is_opaque = getxattr(path.text, WALK_OPAQUE_ATTRIBUTE, &value, 1) == 1 && value == 'y';
    if (lent) {
        (void)chmod(path.text, mode);
    }
    return is_opaque;
}

typedef struct walk {
    const walk_visitor *visitor;
    void *user;
    cubby_wait wait;
    descent folders;

    /* NUL-terminated names. A level's own name ends at its mark, and its folders follow. */
    cubby_buffer pending;
} walk;

static void become_owner(const descent_level *level) {
    identity_assume(level->status.st_uid, level->status.st_gid);
}

/* Lends the owner what the walk needs, or takes it back. A failure shows in the next step. */
static void set_access(const walk *walk, const descent_level *level, bool lent) {
    mode_t mode = level->status.st_mode & 07777;
    mode_t needed = walk->visitor->needed;
    if ((mode & needed) != needed && level->fd >= 0) {
        (void)chmod(descriptor_path_of(level->fd).text, lent ? mode | needed : mode);
    }
}

static void listing_clear(DIR **listing) {
    if (*listing) {
        closedir(*listing);
    }
}

static int visit_name(walk *walk, int folder_fd, const char *name, cubby_error *error) {
    CUBBY_TRY(cubby_wait_check(walk->wait, "walking a box's files", error));
    struct stat status;
    if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        return errno == ENOENT ? 0 : cubby_fail_errno(error, "cannot look at %s", name);
    }
    if (!S_ISDIR(status.st_mode)) {
        return walk->visitor->other(walk->user, &(walk_entry){folder_fd, name, &status}, error);
    }
    cubby_buffer_append(&walk->pending, name, strlen(name) + 1);
    return cubby_buffer_check(&walk->pending, "the list of folders", error);
}

static int list_top(walk *walk, cubby_error *error) {
    descent_level *top = descent_top(&walk->folders);
    top->mark = walk->pending.size;
    become_owner(top);
    set_access(walk, top, true);
    CUBBY_AUTO_CLOSE int fd = openat(top->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CUBBY_CLEANUP(listing_clear) DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        return errno == ENOENT ? 0 : cubby_fail_errno(error, "cannot list a folder");
    }
    cubby_fd_move(&fd);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            return errno ? cubby_fail_errno(error, "cannot list a folder") : 0;
        }
        if (walk_name_is_plain(entry->d_name)) {
            CUBBY_TRY(visit_name(walk, top->fd, entry->d_name, error));
        }
    }
}

static const char *last_pending(const walk *walk) {
    const char *end = memrchr(walk->pending.data, '\0', walk->pending.size - 1);
    return end ? end + 1 : walk->pending.data;
}

static void drop_pending(walk *walk) {
    cubby_buffer_truncate(&walk->pending, (size_t)(last_pending(walk) - walk->pending.data));
}

static int go_down(walk *walk, cubby_error *error) {
    const char *name = last_pending(walk);
    int result = descent_push(&walk->folders, descent_top(&walk->folders)->fd, name, error);
    if (result == CUBBY_NOT_FOUND || result == CUBBY_INVALID) {
        drop_pending(walk);
        return 0;
    }
    CUBBY_TRY(result);
    if (walk->visitor->enter) {
        const descent_level *top = descent_top(&walk->folders);
        walk_entry entry = {-1, name, &top->status, top->fd};
        CUBBY_TRY(walk->visitor->enter(walk->user, &entry, error));
    }
    return list_top(walk, error);
}

static int pop_restored(walk *walk, descent_level *left, cubby_error *error) {
    CUBBY_TRY(descent_pop(&walk->folders, left, error));
    set_access(walk, left, false);
    cubby_fd_clear(&left->fd);
    if (walk->folders.depth > 0) {
        become_owner(descent_top(&walk->folders));
    }
    return 0;
}

static int go_up(walk *walk, cubby_error *error) {
    descent_level left;
    CUBBY_TRY(pop_restored(walk, &left, error));
    if (walk->folders.depth == 0) {
        return 0;
    }
    if (walk->visitor->leave) {
        walk_entry entry = {descent_top(&walk->folders)->fd, last_pending(walk), &left.status};
        CUBBY_TRY(walk->visitor->leave(walk->user, &entry, error));
    }
    drop_pending(walk);
    return 0;
}

static int walk_all(walk *walk, int folder_fd, cubby_error *error) {
    CUBBY_TRY(descent_push(&walk->folders, folder_fd, NULL, error));
    CUBBY_TRY(list_top(walk, error));
    while (walk->folders.depth > 0) {
        bool more = walk->pending.size > descent_top(&walk->folders)->mark;
        CUBBY_TRY(more ? go_down(walk, error) : go_up(walk, error));
    }
    return 0;
}

int walk_tree(int folder_fd, const walk_visitor *visitor, void *user, cubby_wait wait,
              cubby_error *error) {
    AUTO_IDENTITY identity before = identity_assume(geteuid(), getegid());
    walk walk = {visitor, user, wait, .pending = cubby_buffer_init(MAX_PENDING_BYTES)};
    int result = walk_all(&walk, folder_fd, error);
    descent_level left;
    while (walk.folders.depth > 0 && pop_restored(&walk, &left, NULL) == 0) {
        /* A failed walk also gives back the modes that it changed. */
    }
    descent_clear(&walk.folders);
    cubby_buffer_clear(&walk.pending);
    return result;
}
