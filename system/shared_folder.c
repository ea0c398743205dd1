/* Folders are compared by inode, since links and bind mounts give one folder many paths. */
#include "system/shared_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#define CHECKED_ENTRIES 100000
#define OPENED_ENTRIES 10000
#define MAX_DEPTH 32

typedef struct folder_scan {
    int entries_left;
    struct stat own;
    struct stat state; /* Zeros if there is none yet. */
    struct stat boxes; /* Its owner is the boxes' user, once there is one. */
    cubby_value **note;
} folder_scan;

static bool is_same(const struct stat *left, const struct stat *right) {
    return left->st_dev == right->st_dev && left->st_ino == right->st_ino;
}

/* A path that is not there yet lies where its nearest parent does. */
static bool lies_in(const char *path, const struct stat *folder) {
    char given[PATH_MAX], real[PATH_MAX];
    snprintf(given, sizeof given, "%s", path);
    for (char *part = given; !realpath(part, real); part = dirname(part)) {
        if (strcmp(part, ".") == 0 || strcmp(part, "/") == 0) {
            return false;
        }
    }
    for (char *part = real;; part = dirname(part)) {
        struct stat status;
        if (stat(part, &status) == 0 && is_same(&status, folder)) {
            return true;
        }
        if (strcmp(part, "/") == 0) {
            return false;
        }
    }
}

static bool is_in_usr(const char *path) {
    return cubby_text_starts_with(cubby_text_of(path), "/usr/");
}

/* Root's boxes run as another user. An access list is taken to be meant for that user. */
static bool is_closed(const folder_scan *scan, const char *path, const struct stat *status) {
    mode_t needed = S_ISDIR(status->st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
    if (geteuid() != 0) {
        return access(path, (int)needed) < 0;
    }
    bool known = scan->boxes.st_uid != 0;
    int shift = known && status->st_uid == scan->boxes.st_uid   ? 6
                : known && status->st_gid == scan->boxes.st_gid ? 3
                                                                : 0;
    return (status->st_mode >> shift & needed) != needed &&
           getxattr(path, "system.posix_acl_access", NULL, 0) <= 0;
}

static void note_if_closed(const folder_scan *scan, const char *path) {
    struct stat status;
    if (scan->note && !*scan->note && stat(path, &status) == 0 && is_closed(scan, path, &status)) {
        *scan->note =
            cubby_string_printf("boxes cannot read %s%s; if they should, use chmod -R o+rX on it",
                                path, geteuid() == 0 ? ", since they do not run as root" : "");
    }
}

/* In a box, a link is followed among the box's own files. */
static void note_if_link_leaves(const folder_scan *scan, const char *path) {
    char target[PATH_MAX] = "";
    if (scan->note && !*scan->note && readlink(path, target, sizeof target - 1) > 0 &&
        !is_in_usr(target) && (target[0] == '/' || !lies_in(path, &scan->own))) {
        *scan->note = cubby_string_printf(
            "boxes cannot follow the link %s, since it is absolute or leaves the folder", path);
    }
}

static int entry_type(DIR *folder, const struct dirent *entry) {
    struct stat status;
    return entry->d_type == DT_UNKNOWN &&
                   fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0
               ? (int)IFTODT(status.st_mode)
               : entry->d_type;
}

static void folder_clear(DIR **folder) {
    if (*folder) {
        closedir(*folder);
    }
}

/* What this process cannot list is passed over. */
static int scan_folder(folder_scan *scan, const char *path, int depth, cubby_error *error) {
    note_if_closed(scan, path);
    CUBBY_CLEANUP(folder_clear) DIR *folder = depth < MAX_DEPTH ? opendir(path) : NULL;
    struct stat status;
    if (!folder || fstat(dirfd(folder), &status) < 0) {
        return 0;
    }
    if (is_same(&status, &scan->state)) {
        return cubby_fail(error, CUBBY_DENIED, "%s is the state folder, which no box may see",
                          path);
    }
    for (const struct dirent *entry; scan->entries_left-- > 0 && (entry = readdir(folder));) {
        int type = entry_type(folder, entry);
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) {
            continue;
        }
        CUBBY_AUTO_VALUE cubby_value *below = cubby_string_printf("%s/%s", path, entry->d_name);
        const char *name = cubby_as_string(below, "");
        if (type == DT_SOCK || type == DT_FIFO) {
            return cubby_fail(error, CUBBY_DENIED,
                              "%s is a %s, through which a box could write; move it, or share a "
                              "folder without it",
                              name, type == DT_SOCK ? "socket" : "named pipe");
        }
        if (type == DT_DIR) {
            CUBBY_TRY(scan_folder(scan, name, depth + 1, error));
        } else if (type == DT_REG) {
            note_if_closed(scan, name);
        } else if (type == DT_LNK) {
            note_if_link_leaves(scan, name);
        }
    }
    return 0;
}

static int check_place(const char *source, int fd, const shared_folder_terms *terms,
                       folder_scan *scan, cubby_error *error) {
    struct statfs system;
    if (fstat(fd, &scan->own) < 0 || fstatfs(fd, &system) < 0) {
        return cubby_fail_errno(error, "cannot read the folder %s", source);
    }
    if (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC) {
        return cubby_fail(error, CUBBY_DENIED, "%s is the kernel's, and no box may see it", source);
    }
    bool holds_state = lies_in(terms->state_dir, &scan->own);
    if (holds_state || lies_in(source, &scan->state)) {
        return cubby_fail(error, CUBBY_DENIED,
                          "%s %s the state folder %s, which no box may see; keep the two apart",
                          source, holds_state ? "holds" : "is in", terms->state_dir);
    }
    for (size_t i = 0; i < cubby_count(terms->secrets); i++) {
        const char *secret = cubby_as_string(cubby_at(terms->secrets, i), NULL);
        if (secret && lies_in(secret, &scan->own)) {
            return cubby_fail(error, CUBBY_DENIED,
                              "%s holds %s, which no box may see; keep the two apart", source,
                              secret);
        }
    }
    return 0;
}

static int open_checked(const char *source, const shared_folder_terms *terms, folder_scan scan,
                        int *opened, cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd = open(source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        return cubby_fail_errno(error, "cannot open the folder %s", source);
    }
    CUBBY_AUTO_CLOSE int state = open(terms->state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (state >= 0) {
        fstat(state, &scan.state);
        fstatat(state, "boxes", &scan.boxes, 0);
    }
    CUBBY_TRY(check_place(source, fd, terms, &scan, error));
    CUBBY_TRY(scan_folder(&scan, source, 0, error));
    *opened = cubby_fd_move(&fd);
    return 0;
}

int shared_folder_check(const char *source, const shared_folder_terms *terms, cubby_value **note,
                        cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd = -1;
    CUBBY_TRY(
        open_checked(source, terms, (folder_scan){CHECKED_ENTRIES, .note = note}, &fd, error));
    CUBBY_AUTO_FREE char *real = realpath(source, NULL);
    if (note && is_in_usr(real)) {
        cubby_value_free(*note);
        *note = cubby_string_printf(
            "%s is under /usr, which every box can read, so no scope can withhold it", real);
    }
    return 0;
}

int shared_folder_open(const char *source, const shared_folder_terms *terms, int *fd,
                       cubby_error *error) {
    return open_checked(source, terms, (folder_scan){OPENED_ENTRIES}, fd, error);
}
