/* Walks a state folder into a backup. A folder's files come before its folders, so each database is
 * older than the files that it lists, and names none that was not yet written. */
#include "box/engine/state.h"
#include "box/tree/walk.h"
#include "tools/admin/backup/backup.h"
#include "tools/admin/backup/database.h"
#include "tools/admin/backup/tar.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#define MAX_PATH_BYTES (PATH_MAX - 96)
#define MAX_WARNINGS 20

/* What the next start makes anew, and what is already in a database's copy. */
static const char *const passed_over[] = {
    "etc",
    "trash",
    "owner.token",
    "lost+found",
    "boxes/*/tmp",
    "boxes/*/layer/work",
    "snapshots/.*",
    "images/.*",
    "*.db-wal",
    "*.db-shm",
    "*.db-journal",
    "*/*.db-wal",
    "*/*.db-shm",
    "*/*.db-journal",
    BACKUP_SHORT_NAMES,
    STATE_RESTORE_DRAFT,
    NULL,
};

/* What boxes write lies deeper, and must never be opened as a database. */
static const char *const databases[] = {"*.db", "*/*.db", NULL};

/* Boxes count as just stopped, or restoring an old backup would delete them all for their age. */
#define BOXES_AMENDMENT "UPDATE boxes SET stopped_at_ms = 0"

typedef struct writer {
    const char *state_path;
    struct stat output;
    tar tar;
    cubby_buffer path; /* In the stream. */
    size_t depth;
    size_t muted_at; /* The depth of the folder that is being passed over, or 0. */
    backup_totals *totals;
} writer;

static void writer_clear(writer *writer) {
    tar_clear(&writer->tar);
    cubby_buffer_clear(&writer->path);
}

static const char *path_in_state(const writer *writer) {
    return writer->path.data + sizeof BACKUP_ROOT;
}

static bool path_matches(const writer *writer, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, path_in_state(writer), FNM_PATHNAME) != 0) {
        patterns++;
    }
    return *patterns != NULL;
}

static void path_pop(writer *writer) {
    cubby_buffer_truncate(&writer->path,
                          (size_t)(strrchr(writer->path.data, '/') - writer->path.data));
}

/* Names come from boxes, so the log gets them as JSON. */
static void leave_out(writer *writer, const char *reason) {
    if (writer->totals->left_out++ < MAX_WARNINGS) {
        CUBBY_AUTO_VALUE cubby_value *name =
            cubby_string_text(cubby_text_head_bytes(cubby_text_of(path_in_state(writer)), 200));
        CUBBY_AUTO_VALUE cubby_value *quoted = cubby_json_string(name);
        cubby_log(CUBBY_LOG_WARNING, "left out %s: %s", cubby_as_text(quoted).data, reason);
    }
}

static int path_push(writer *writer, const char *name, bool *wanted, cubby_error *error) {
    cubby_buffer_printf(&writer->path, "/%s", name);
    CUBBY_TRY(cubby_buffer_check(&writer->path, "a path", error));
    *wanted = !path_matches(writer, passed_over);
    if (*wanted && writer->path.size > MAX_PATH_BYTES) {
        leave_out(writer, "its path is too long");
        *wanted = false;
    }
    writer->totals->entries += *wanted;
    return 0;
}

static int database_add(writer *writer, const walk_entry *entry, cubby_error *error) {
    const char *name = path_in_state(writer);
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/%s", writer->state_path, name);
    CUBBY_AUTO_CLOSE int fd = -1;
    CUBBY_TRY(database_snapshot(cubby_as_text(path).data,
                                strcmp(name, STATE_STORE) == 0 ? BOXES_AMENDMENT : NULL, &fd,
                                error));
    struct stat status = *entry->status;
    status.st_size = lseek(fd, 0, SEEK_END);
    status.st_nlink = 1;
    return tar_add_file(&writer->tar, writer->path.data, &status, fd, error);
}

static int file_add(writer *writer, const walk_entry *entry, cubby_error *error) {
    if (entry->status->st_dev == writer->output.st_dev &&
        entry->status->st_ino == writer->output.st_ino) {
        return 0;
    }
    if (path_matches(writer, databases)) {
        return database_add(writer, entry, error);
    }
    CUBBY_AUTO_CLOSE int fd = -1;
    struct stat status;
    int result = walk_file_open(entry, &fd, &status, error);
    if (result == CUBBY_DENIED) {
        leave_out(writer, "the owner of its folder may not read it");
        return 0;
    }
    return fd < 0 ? result : tar_add_file(&writer->tar, writer->path.data, &status, fd, error);
}

static int link_add(writer *writer, const walk_entry *entry, cubby_error *error) {
    char target[PATH_MAX] = "";
    if (readlinkat(entry->folder_fd, entry->name, target, sizeof target - 1) < 0) {
        return errno == ENOENT || errno == EINVAL ? 0
                                                  : cubby_fail_errno(error, "cannot read a link");
    }
    return tar_add_name(&writer->tar, writer->path.data, entry->status, target, error);
}

static int other_visit(void *user, const walk_entry *entry, cubby_error *error) {
    writer *writer = user;
    bool is_link = S_ISLNK(entry->status->st_mode), wanted = false;
    bool is_whiteout = walk_is_whiteout(entry->status);
    if (writer->muted_at > 0 || !(is_link || is_whiteout || S_ISREG(entry->status->st_mode))) {
        return 0;
    }
    CUBBY_TRY(path_push(writer, entry->name, &wanted, error));
    if (wanted && is_link && writer->depth == 0) {
        leave_out(writer, "it is a link; keep it in the state folder, or mount it there");
    } else if (wanted && is_whiteout) {
        CUBBY_TRY(tar_add_name(&writer->tar, writer->path.data, entry->status, NULL, error));
    } else if (wanted) {
        CUBBY_TRY(is_link ? link_add(writer, entry, error) : file_add(writer, entry, error));
    }
    path_pop(writer);
    return 0;
}

static int folder_enter(void *user, const walk_entry *entry, cubby_error *error) {
    writer *writer = user;
    writer->depth++;
    if (writer->muted_at > 0) {
        return 0;
    }
    /* An inode that is reused during the walk must not join the files of two boxes. */
    if (writer->depth <= 2) {
        tar_forget_links(&writer->tar);
    }
    bool wanted = false;
    CUBBY_TRY(path_push(writer, entry->name, &wanted, error));
    writer->muted_at = wanted ? 0 : writer->depth;
    return wanted ? tar_add_folder(&writer->tar, writer->path.data, entry->status,
                                   walk_entered_is_opaque(entry), error)
                  : 0;
}

static int folder_leave(void *user, const walk_entry *entry, cubby_error *error) {
    (void)entry, (void)error;
    writer *writer = user;
    if (writer->muted_at == 0 || writer->muted_at == writer->depth) {
        writer->muted_at = 0;
        path_pop(writer);
    }
    writer->depth--;
    return 0;
}

static const walk_visitor visitor = {S_IRUSR | S_IXUSR, other_visit, folder_enter, folder_leave};

int backup_write(const char *state_dir, int out_fd, backup_totals *totals, cubby_error *error) {
    CUBBY_AUTO_FREE char *state_path = realpath(state_dir, NULL);
    CUBBY_AUTO_CLOSE int state_fd = state_path ? open(state_path, O_PATH | O_CLOEXEC) : -1;
    CUBBY_TRY(state_fd < 0 ? 0 : state_check_whole(state_fd, state_dir, error));
    struct stat state;
    if (state_fd < 0 || fstat(state_fd, &state) < 0 ||
        (faccessat(state_fd, STATE_STORE, R_OK, 0) < 0 &&
         faccessat(state_fd, "chat", R_OK, 0) < 0)) {
        return cubby_fail_errno(error, "cannot read a state folder at %s (see --state)", state_dir);
    }
    CUBBY_CLEANUP(writer_clear)
    writer writer = {state_path, .path = cubby_buffer_init(2 * (size_t)PATH_MAX), .totals = totals};
    fstat(out_fd, &writer.output);
    cubby_buffer_append_string(&writer.path, BACKUP_ROOT);
    CUBBY_AUTO_VALUE cubby_value *head =
        CUBBY_OBJECT_OF({"format", cubby_int(BACKUP_FORMAT)},
                        {"cubby", cubby_string(CUBBY_VERSION)}, {"owner", cubby_int(state.st_uid)});
    CUBBY_AUTO_VALUE cubby_value *text = cubby_json_string(head);
    CUBBY_TRY(tar_init(&writer.tar, out_fd, error));
    CUBBY_TRY(tar_add_text(&writer.tar, BACKUP_FIRST_ENTRY, cubby_as_text(text), error));
    CUBBY_TRY(walk_tree(state_fd, &visitor, &writer, cubby_wait_forever(), error));
    totals->bytes = writer.tar.bytes;
    char sum[CUBBY_SHA256_HEX_SIZE];
    checksum_finish(writer.tar.checksum, sum);
    CUBBY_TRY(tar_add_text(&writer.tar, BACKUP_LAST_ENTRY, cubby_text_of(sum), error));
    return tar_finish(&writer.tar, error);
}
