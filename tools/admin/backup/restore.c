/* Unpacks a backup into a draft inside the state folder, which may be a mount point, and moves it
 * into place once it is whole. */
#include "box/engine/state.h"
#include "box/tree/libarchive.h"
#include "box/tree/walk.h"
#include "sdk/core/fields.h"
#include "sdk/core/file.h"
#include "system/database.h"
#include "tools/admin/backup/backup.h"
#include "tools/admin/backup/checksum.h"

#include <cubby/encoding.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <grp.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#define DRAFT STATE_RESTORE_DRAFT
#define CANNOT_READ "cannot read the backup"
#define EXTRACT_OPTIONS                                                    \
    (ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_XATTR | ARCHIVE_EXTRACT_TIME | \
     ARCHIVE_EXTRACT_SECURE_SYMLINKS | ARCHIVE_EXTRACT_SECURE_NODOTDOT |   \
     ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS)

typedef struct restorer {
    struct archive *in, *disk;
    checksum *checksum;
    int64_t old_owner;
    account boxes;
} restorer;

static void restorer_clear(restorer *restorer) {
    libarchive_clear(&restorer->in);
    libarchive_clear(&restorer->disk);
    checksum_free(CUBBY_MOVE(restorer->checksum));
}

static int header_read(restorer *restorer, struct archive_entry **entry, cubby_text *path,
                       cubby_error *error) {
    int status = libarchive.read_next_header(restorer->in, entry);
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) {
        return libarchive_fail(restorer->in, CANNOT_READ, error);
    }
    *path = cubby_text_of(libarchive.entry_pathname(*entry));
    return 0;
}

static int head_read(restorer *restorer, int in_fd, cubby_error *error) {
    libarchive.read_support_filter_all(restorer->in);
    libarchive.read_support_format_tar(restorer->in);
    if (libarchive.read_open_fd(restorer->in, in_fd, 256 << 10) != ARCHIVE_OK) {
        return libarchive_fail(restorer->in, CANNOT_READ, error);
    }
    struct archive_entry *entry;
    cubby_text path = {0};
    CUBBY_TRY(header_read(restorer, &entry, &path, error));
    char text[4096];
    ssize_t size = libarchive.read_data(restorer->in, text, sizeof text);
    CUBBY_AUTO_VALUE cubby_value *head = NULL;
    if (!cubby_text_equals(path, BACKUP_FIRST_ENTRY) || size < 0 ||
        cubby_json_parse((cubby_text){text, (size_t)size}, &head, NULL) < 0) {
        return cubby_fail(error, CUBBY_INVALID, "this file was not made by `cubby backup`");
    }
    if (fields_check_format(head, "format", BACKUP_FORMAT, error) < 0) {
        return cubby_error_prefix(error, "the backup");
    }
    restorer->old_owner = cubby_get_int(head, "owner", 0);
    return 0;
}

static bool is_allowed(struct archive_entry *entry, cubby_text path) {
    if (!cubby_text_starts_with(path, BACKUP_ROOT "/")) {
        return false;
    }
    const char *linked = libarchive.entry_hardlink(entry);
    if (linked) {
        return cubby_text_starts_with(cubby_text_of(linked), BACKUP_ROOT "/");
    }
    struct stat status = {.st_mode = libarchive.entry_filetype(entry),
                          .st_rdev = libarchive.entry_rdev(entry)};
    bool is_nested = strchr(path.data + sizeof BACKUP_ROOT, '/');
    return S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) ||
           (is_nested && (S_ISLNK(status.st_mode) || walk_is_whiteout(&status)));
}

/* In a backup of an ordinary user's, owners do not tell. */
static bool is_box_written(cubby_text path) {
    static const char *const trees[] = {"boxes", "snapshots/*/files", "images/*/root",
                                        BACKUP_SHORT_NAMES "/*"};
    for (size_t i = 0; i < CUBBY_COUNT(trees); i++) {
        if (fnmatch(trees[i], path.data + sizeof BACKUP_ROOT, FNM_PATHNAME | FNM_LEADING_DIR) ==
            0) {
            return true;
        }
    }
    return false;
}

static int file_read_back(restorer *restorer, const char *path, cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd = -1;
    struct stat status;
    CUBBY_TRY(walk_file_open(&(walk_entry){AT_FDCWD, path}, &fd, &status, error));
    return fd < 0 ? 0 : checksum_add_file(restorer->checksum, path, fd, status.st_size, error);
}

/* A compressor's own checksum is not enough: libarchive ignores gzip's, for one. */
static int end_check(restorer *restorer, cubby_error *error) {
    char stated[CUBBY_SHA256_HEX_SIZE], found[CUBBY_SHA256_HEX_SIZE];
    ssize_t size = libarchive.read_data(restorer->in, stated, sizeof stated);
    if (size < 0) {
        return libarchive_fail(restorer->in, CANNOT_READ, error);
    }
    checksum_finish(restorer->checksum, found);
    if (size > 0 && !cubby_text_equals((cubby_text){stated, (size_t)size}, found)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the backup is damaged: its files do not match its checksum; use "
                          "another, or take files out of it with tar");
    }
    return 0;
}

static int entry_extract(restorer *restorer, struct archive_entry *entry, cubby_text path,
                         cubby_error *error) {
    if (!is_allowed(entry, path)) {
        return cubby_fail(error, CUBBY_INVALID, "the backup has an entry that Cubby never writes");
    }
    /* A backup keeps one attribute, and no other may come in through one. */
    if (libarchive.entry_xattr_count(entry) > 0) {
        libarchive.entry_xattr_clear(entry);
        libarchive.entry_xattr_add_entry(entry, WALK_OPAQUE_ATTRIBUTE, "y", 1);
    }
    bool is_a_boxes = is_box_written(path) || libarchive.entry_uid(entry) != restorer->old_owner;
    libarchive.entry_set_uid(entry, is_a_boxes ? restorer->boxes.uid : geteuid());
    libarchive.entry_set_gid(entry, is_a_boxes ? restorer->boxes.gid : getegid());
    libarchive.entry_set_perm(entry, libarchive.entry_perm(entry) & (ACCESSPERMS | S_ISVTX));
    if (libarchive.read_extract2(restorer->in, entry, restorer->disk) != ARCHIVE_OK) {
        return libarchive_fail(restorer->in, "cannot unpack the backup", error);
    }
    bool has_content =
        S_ISREG(libarchive.entry_filetype(entry)) && !libarchive.entry_hardlink(entry);
    return has_content ? file_read_back(restorer, path.data, error) : 0;
}

static int draft_fill(restorer *restorer, int state_fd, const engine_settings *settings,
                      cubby_error *error) {
    CUBBY_AUTO_CLOSE int folder = -1;
    CUBBY_TRY(folder_open_made(state_fd, DRAFT "/" BACKUP_ROOT "/boxes", 0700, &folder, error));
    CUBBY_TRY(account_choose(settings, folder, &restorer->boxes, error));
    if (fchdir(state_fd) < 0 || chdir(DRAFT) < 0) {
        return cubby_fail_errno(error, "cannot enter %s", settings->state_dir);
    }
    libarchive.write_disk_set_options(
        restorer->disk, EXTRACT_OPTIONS | (geteuid() == 0 ? ARCHIVE_EXTRACT_OWNER : 0));
    for (;;) {
        struct archive_entry *entry;
        cubby_text path = {0};
        CUBBY_TRY(header_read(restorer, &entry, &path, error));
        if (cubby_text_equals(path, BACKUP_LAST_ENTRY)) {
            break;
        }
        CUBBY_TRY(entry_extract(restorer, entry, path, error));
    }
    CUBBY_TRY(end_check(restorer, error));
    if (libarchive.write_close(restorer->disk) != ARCHIVE_OK) {
        return libarchive_fail(restorer->disk, "cannot unpack the backup", error);
    }
    return syncfs(state_fd) < 0 ? cubby_fail_errno(error, "cannot sync the restored files") : 0;
}

/* A platform would give again all that came after the backup, and the bot would run it again. The
 * working folder is the draft. */
static int drop_cursors(cubby_error *error) {
    const char *path = BACKUP_ROOT "/chat/chat.db";
    AUTO_DATABASE database *chats = NULL;
    CUBBY_AUTO_VALUE cubby_value *tables = NULL;
    if (access(path, F_OK) < 0) {
        return 0;
    }
    CUBBY_TRY(database_open_file(path, &(database_options){0}, &chats, error));
    CUBBY_TRY(database_run_take(chats, "SELECT 1 FROM sqlite_master WHERE name = 'accounts'", NULL,
                                &tables, error));
    return cubby_count(tables) ? database_run_take(chats, "DELETE FROM accounts", NULL, NULL, error)
                               : 0;
}

static int is_content(const struct dirent *entry) {
    static const char *const others[] = {".", "..", "lost+found", DRAFT};
    for (size_t i = 0; i < CUBBY_COUNT(others); i++) {
        if (strcmp(entry->d_name, others[i]) == 0) {
            return false;
        }
    }
    return true;
}

static int names_read(int folder_fd, const char *path, cubby_value *names, cubby_error *error) {
    CUBBY_AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(folder_fd, path, &entries, is_content, NULL);
    for (int i = 0; i < count; i++) {
        cubby_array_push_take(names, cubby_string(entries[i]->d_name));
        free(entries[i]);
    }
    return count < 0 ? cubby_fail_errno(error, "cannot list the state folder") : 0;
}

/* It takes the place of what a restore that was cut short has moved there. */
static int entry_publish(int root, const char *name, int state_fd, cubby_error *error) {
    CUBBY_TRY(tree_remove(state_fd, name, cubby_wait_forever(), error));
    if (renameat(root, name, state_fd, name) < 0 || fsync(state_fd) < 0) {
        return cubby_fail_errno(error, "cannot move %s into the state folder", name);
    }
    return 0;
}

static int draft_publish(int state_fd, cubby_error *error) {
    CUBBY_AUTO_CLOSE int root =
        openat(state_fd, DRAFT "/" BACKUP_ROOT, O_PATH | O_DIRECTORY | O_CLOEXEC);
    CUBBY_TRY(tree_remove(root, BACKUP_SHORT_NAMES, cubby_wait_forever(), error));
    CUBBY_AUTO_VALUE cubby_value *names = cubby_array();
    CUBBY_TRY(names_read(root, ".", names, error));
    bool has_store = false;
    for (size_t i = 0; i < cubby_count(names); i++) {
        cubby_text name = cubby_as_text(cubby_at(names, i));
        bool is_store = cubby_text_equals(name, STATE_STORE);
        has_store |= is_store;
        CUBBY_TRY(is_store ? 0 : entry_publish(root, name.data, state_fd, error));
    }
    return has_store ? entry_publish(root, STATE_STORE, state_fd, error) : 0;
}

/* Holds the lock that a service would, so that none starts on half a folder. */
static int state_take(const char *path, int *fd, cubby_error *error) {
    CUBBY_AUTO_CLOSE int made = -1;
    CUBBY_TRY(folder_open_made(AT_FDCWD, path, 0700, &made, error));
    *fd = openat(made, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (*fd < 0 || fstat(*fd, &status) < 0) {
        return cubby_fail_errno(error, "cannot open %s", path);
    }
    bool is_locked = flock(*fd, LOCK_EX | LOCK_NB) == 0;
    CUBBY_AUTO_VALUE cubby_value *names = cubby_array();
    CUBBY_TRY(names_read(*fd, ".", names, error));
    if (!is_locked || (cubby_count(names) > 0 && !state_is_half_restored(*fd))) {
        return cubby_fail(error, CUBBY_EXISTS,
                          "%s is not empty, or is in use; stop the service and move the folder "
                          "aside, or choose another --state",
                          path);
    }
    if (geteuid() == 0 && status.st_uid != 0 &&
        (setgroups(0, NULL) < 0 || setgid(status.st_gid) < 0 || setuid(status.st_uid) < 0)) {
        return cubby_fail_errno(error, "cannot become the owner of %s", path);
    }
    return 0;
}

/* Leaves the draft there and empty, which keeps a service from starting. */
static int draft_reset(int state_fd, cubby_error *error) {
    CUBBY_AUTO_CLOSE int draft = -1;
    CUBBY_TRY(folder_open_made(state_fd, DRAFT, 0700, &draft, error));
    CUBBY_TRY(tree_empty(draft, cubby_wait_forever(), error));
    return fsync(state_fd) < 0 ? cubby_fail_errno(error, "cannot sync the state folder") : 0;
}

int backup_restore(int in_fd, const engine_settings *settings, bool catch_up, cubby_error *error) {
    CUBBY_TRY(libarchive_load(error));
    CUBBY_CLEANUP(restorer_clear)
    restorer restorer = {libarchive.read_new(), libarchive.write_disk_new(), checksum_new()};
    if (!restorer.in || !restorer.disk || !restorer.checksum) {
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(head_read(&restorer, in_fd, error));
    CUBBY_AUTO_CLOSE int state_fd = -1;
    CUBBY_TRY(state_take(settings->state_dir, &state_fd, error));
    bool is_second_try = state_is_half_restored(state_fd);
    CUBBY_TRY(draft_reset(state_fd, error));
    int result = draft_fill(&restorer, state_fd, settings, error);
    restorer_clear(&restorer);
    result = result < 0 || catch_up ? result : drop_cursors(error);
    if (result < 0 && is_second_try) {
        draft_reset(state_fd, NULL);
        return result;
    }
    CUBBY_TRY(result < 0 ? 0 : draft_publish(state_fd, error));
    tree_remove(state_fd, DRAFT, cubby_wait_forever(), NULL);
    return result;
}
