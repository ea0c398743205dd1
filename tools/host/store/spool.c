/* Delivery, exactly once. Each step is synced before the next:
 *
 *   1. the bytes go to the spool folder     without a row they are swept, and the box has the file
 *   2. a row records them and `folder`      the file is accepted
 *   3. a copy goes to a hidden folder there it is written again until the row says otherwise
 *   4. the row's `staged_as` names it       from here the hidden folder is the witness:
 *   5. the copy is renamed out of it        empty, the file is done; gone, somebody deleted it
 *   6. the spooled bytes go, then the hidden folder and the row */
#include "tools/host/store/spool.h"

#include "sdk/core/file.h"
#include "tools/host/host.h"
#include "tools/host/store/claim.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_NAMESAKES 100000
#define MAX_EXTENSION_BYTES 32

typedef struct file_name {
    char text[NAME_MAX + 1];
} file_name;

static file_name spooled_name(const cubby_value *file) {
    file_name name;
    snprintf(name.text, sizeof name.text, "%s/%s", cubby_get_string(file, "run_id", ""),
             cubby_get_string(file, "spool", ""));
    return name;
}

static file_name hidden_name(const cubby_value *file) {
    file_name name;
    snprintf(name.text, sizeof name.text, ".cubby-%s.part", cubby_get_string(file, "id", ""));
    return name;
}

static file_name copy_name(const cubby_value *file) {
    file_name name;
    snprintf(name.text, sizeof name.text, ".cubby-%s.part/copy", cubby_get_string(file, "id", ""));
    return name;
}

/* "a.txt" for 1, then "a (2).txt". The extension of "a.tar.gz" is ".tar.gz". */
static file_name numbered_name(const char *wanted, int number) {
    file_name name;
    if (number == 1) {
        snprintf(name.text, sizeof name.text, "%s", wanted);
        return name;
    }
    const char *dot = strrchr(wanted, '.');
    if (!dot || dot == wanted || strlen(dot) > MAX_EXTENSION_BYTES) {
        dot = wanted + strlen(wanted);
    }
    cubby_text stem = {wanted, (size_t)(dot - wanted)};
    if (cubby_text_ends_with(stem, ".tar")) {
        stem.size -= strlen(".tar");
        dot = wanted + stem.size;
    }
    stem = cubby_text_head_bytes(stem, NAME_MAX - strlen(dot) - sizeof " (100000)");
    snprintf(name.text, sizeof name.text, "%.*s (%d)%s", (int)stem.size, stem.data, number, dot);
    return name;
}

void spool_run_tidy(spool *spool, const char *run_id) {
    struct dirent **entries = NULL;
    int count = scandirat(spool->files_fd, run_id, &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        CUBBY_AUTO_FREE struct dirent *entry = entries[i];
        CUBBY_AUTO_VALUE cubby_value *file = CUBBY_OBJECT_OF(
            {"run_id", cubby_string(run_id)}, {"spool", cubby_string(entry->d_name)});
        CUBBY_AUTO_VALUE cubby_value *rows = NULL;
        if (entry->d_type != DT_DIR &&
            database_run_take(spool->database, "SELECT id FROM deliveries WHERE spool = ?",
                              CUBBY_ARRAY_OF(cubby_string(entry->d_name)), &rows, NULL) == 0 &&
            cubby_count(rows) == 0) {
            file_name name = spooled_name(file);
            unlinkat(spool->files_fd, name.text, 0);
        }
    }
    free(entries);
    unlinkat(spool->files_fd, run_id, AT_REMOVEDIR);
}

static void tidy_dead_run(void *user, const char *run_id) {
    spool_run_tidy(user, run_id);
}

int spool_init(spool *spool, database *database, int folder_fd, const char *out_dir,
               cubby_error *error) {
    *spool = (struct spool){.database = database, .folder_fd = folder_fd, .files_fd = -1};
    CUBBY_AUTO_BUFFER cubby_buffer path = cubby_buffer_init(PATH_MAX);
    if (out_dir[0] != '/') {
        CUBBY_AUTO_FREE char *here = getcwd(NULL, 0);
        if (!here) {
            return cubby_fail_errno(error, "cannot find the current folder");
        }
        cubby_buffer_printf(&path, "%s/", strcmp(here, "/") == 0 ? "" : here);
    }
    cubby_buffer_append_string(&path, strncmp(out_dir, "./", 2) == 0 ? out_dir + 2 : out_dir);
    CUBBY_TRY(cubby_buffer_check(&path, "the output folder's path", error));
    while (path.size > 1 && path.data[path.size - 1] == '/') {
        cubby_buffer_truncate(&path, path.size - 1);
    }
    spool->out_dir = CUBBY_MOVE(path.data);

    CUBBY_TRY(folder_open_made(folder_fd, "spool", 0700, &spool->files_fd, error));
    claim_sweep(folder_fd, spool->files_fd, tidy_dead_run, spool);
    return 0;
}

void spool_clear(spool *spool) {
    cubby_fd_clear(&spool->files_fd);
    free(CUBBY_MOVE(spool->out_dir));
}

/* Makes a new file and syncs it, or leaves nothing. */
static int write_synced(int folder_fd, const char *name, mode_t mode, cubby_text bytes,
                        const char *what, cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd =
        openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0) {
        return cubby_fail_errno(error, "cannot write to %s", what);
    }
    int code = fd_write_all(fd, bytes, cubby_wait_forever(), what, error);
    if (code == 0 && fsync(fd) < 0) {
        code = cubby_fail_errno(error, "cannot write to %s", what);
    }
    if (code < 0) {
        unlinkat(folder_fd, name, 0);
    }
    return code;
}

static int sync_folder(int folder_fd, const char *what, cubby_error *error) {
    return fsync(folder_fd) < 0 ? cubby_fail_errno(error, "cannot sync %s", what) : 0;
}

int spool_run_open(spool *spool, const char *run_id, int *fd, cubby_error *error) {
    CUBBY_AUTO_CLOSE int folder_fd = -1;
    CUBBY_TRY(folder_open_made(spool->files_fd, run_id, 0700, &folder_fd, error));
    CUBBY_TRY(sync_folder(spool->files_fd, "chat/spool in the state folder", error));
    *fd = cubby_fd_move(&folder_fd);
    return 0;
}

int spool_accept(spool *spool, const cubby_value *files, cubby_error *error) {
    static const char *const columns[] = {"id",   "chat", "run_id", "name",
                                          "type", "size", "sha256", "spool"};
    CUBBY_AUTO_VALUE cubby_value *batch = cubby_array();
    for (size_t i = 0; i < cubby_count(files); i++) {
        cubby_value *row = cubby_array();
        for (size_t column = 0; column < CUBBY_COUNT(columns); column++) {
            cubby_array_push_take(row,
                                  cubby_value_ref(cubby_get(cubby_at(files, i), columns[column])));
        }
        cubby_array_push_take(row, cubby_string(spool->out_dir));
        cubby_array_push_take(batch, row);
    }
    if (cubby_value_failed(files) || cubby_value_failed(batch)) {
        return cubby_fail_memory(error);
    }
    return database_run_batch(spool->database,
                              "INSERT INTO deliveries (id, chat, run_id, name, type, size, sha256,"
                              " spool, folder) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                              batch, error);
}

/* A commit that reports failure may still be found after a restart, unless a later one has been
 * written over it. The count makes every call a write. */
static int set_stage(spool *spool, const cubby_value *file, const char *folder, const char *name,
                     cubby_error *error) {
    return database_run_take(
        spool->database,
        "UPDATE deliveries SET folder = ?, staged_as = ?, stagings = stagings + 1"
        " WHERE id = ?",
        CUBBY_ARRAY_OF(cubby_string(folder), cubby_string(name),
                       cubby_value_ref(cubby_get(file, "id"))),
        NULL, error);
}

static bool is_spooled(spool *spool, const cubby_value *row) {
    file_name spooled = spooled_name(row);
    return faccessat(spool->files_fd, spooled.text, F_OK, 0) == 0 || errno != ENOENT;
}

static bool has_digest(const cubby_value *file, const cubby_buffer *bytes) {
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, cubby_buffer_text(bytes));
    return cubby_text_equals(cubby_get_text(file, "sha256"), digest);
}

static bool lies_in(int folder_fd, const cubby_value *row) {
    const char *name = cubby_get_string(row, "staged_as", "");
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(HOST_MAX_FILE_BYTES);
    struct stat status;
    return fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode) &&
           file_read(folder_fd, name, &bytes, NULL) == 0 && has_digest(row, &bytes);
}

/* Gives 1 if a staged copy got its name, 0 if not, and -1 with errno if that cannot be seen. 0.1.0
 * staged a plain file under the hidden name. */
static int was_renamed(spool *spool, const cubby_value *row, int folder_fd) {
    file_name hidden = hidden_name(row), copy = copy_name(row);
    struct stat status;
    if (folder_fd < 0 || fstatat(folder_fd, hidden.text, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        bool gone = errno == ENOENT || errno == ENOTDIR;
        return gone ? !is_spooled(spool, row) || lies_in(folder_fd, row) : -1;
    }
    if (S_ISDIR(status.st_mode) && fstatat(folder_fd, copy.text, &status, 0) < 0) {
        return errno == ENOENT ? 1 : -1;
    }
    return status.st_nlink > 1;
}

static void remove_hidden(const cubby_value *row, const char *folder) {
    CUBBY_AUTO_CLOSE int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    file_name hidden = hidden_name(row), copy = copy_name(row);
    struct stat status;
    if (fstatat(folder_fd, hidden.text, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        if (S_ISDIR(status.st_mode)) {
            unlinkat(folder_fd, copy.text, 0);
        }
        unlinkat(folder_fd, hidden.text, S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0);
    }
}

/* Finds out how far an earlier try got. Gives the path if it delivered the file; else takes that
 * try back, so that delivery starts afresh, in `out_dir`. */
static int settle_earlier_try(spool *spool, const cubby_value *row, const char *out_dir,
                              cubby_value **path, cubby_error *error) {
    const char *folder = cubby_get_string(row, "folder", "");
    const char *staged_as = cubby_get_string(row, "staged_as", NULL);
    if (staged_as) {
        CUBBY_AUTO_CLOSE int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        int renamed = was_renamed(spool, row, folder_fd);
        if (renamed < 0) {
            return cubby_fail_errno(error, "cannot look into %s", folder);
        }
        if (renamed) {
            *path = cubby_string_printf("%s/%s", folder, staged_as);
            return folder_fd < 0 ? 0 : sync_folder(folder_fd, folder, error);
        }
    }
    if (staged_as || cubby_get_bool(row, "recovered", false)) {
        CUBBY_TRY(set_stage(spool, row, folder, NULL, error));
    }
    remove_hidden(row, folder);
    return strcmp(folder, out_dir) == 0 ? 0 : set_stage(spool, row, out_dir, NULL, error);
}

static int write_hidden_copy(spool *spool, const cubby_value *file, int out_fd, const char *out_dir,
                             cubby_error *error) {
    file_name spooled = spooled_name(file), hidden = hidden_name(file), copy = copy_name(file);
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(HOST_MAX_FILE_BYTES);
    CUBBY_TRY(file_read(spool->files_fd, spooled.text, &bytes, error));
    if (!has_digest(file, &bytes)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "its copy in the state folder, chat/spool/%s, is damaged; delete it to "
                          "give the file up",
                          spooled.text);
    }
    CUBBY_AUTO_CLOSE int hidden_fd =
        mkdirat(out_fd, hidden.text, 0700) < 0
            ? -1
            : openat(out_fd, hidden.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (hidden_fd < 0) {
        return cubby_fail_errno(error, "cannot write to %s", out_dir);
    }
    int code = write_synced(out_fd, copy.text, 0666, cubby_buffer_text(&bytes), out_dir, error)
                   ?: sync_folder(hidden_fd, out_dir, error)
                   ?: sync_folder(out_fd, out_dir, error);
    if (code < 0) {
        remove_hidden(file, out_dir);
    }
    return code;
}

/* NFS cannot rename without replacing. A link does the same, and its count shows it was made. */
static int rename_if_free(int folder_fd, const char *from, const char *to) {
    int result = renameat2(folder_fd, from, folder_fd, to, RENAME_NOREPLACE);
    if (result < 0 && errno == EINVAL &&
        (result = linkat(folder_fd, from, folder_fd, to, 0)) == 0) {
        unlinkat(folder_fd, from, 0);
    }
    return result;
}

static int place_file(spool *spool, const cubby_value *file, const char *out_dir,
                      cubby_value **path, cubby_error *error) {
    CUBBY_AUTO_CLOSE int out_fd = -1;
    CUBBY_TRY(folder_open_made(AT_FDCWD, out_dir, 0777, &out_fd, error));
    CUBBY_TRY(write_hidden_copy(spool, file, out_fd, out_dir, error));
    file_name copy = copy_name(file);
    for (int number = 1; number <= MAX_NAMESAKES; number++) {
        file_name name = numbered_name(cubby_get_string(file, "name", ""), number);
        struct stat status;
        if (fstatat(out_fd, name.text, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            continue;
        }
        CUBBY_TRY(set_stage(spool, file, out_dir, name.text, error));
        if (rename_if_free(out_fd, copy.text, name.text) == 0) {
            *path = cubby_string_printf("%s/%s", out_dir, name.text);
            return sync_folder(out_fd, out_dir, error);
        }
        if (errno != EEXIST) {
            return cubby_fail_errno(error, "cannot make %s/%s", out_dir, name.text);
        }
    }
    return cubby_fail(error, CUBBY_LIMIT, "%s already has %d files of this name", out_dir,
                      MAX_NAMESAKES);
}

/* What cannot be removed is settled by the next try. */
static void forget(spool *spool, const cubby_value *row, const char *out_dir) {
    const char *run_id = cubby_get_string(row, "run_id", "");
    file_name spooled = spooled_name(row);
    unlinkat(spool->files_fd, spooled.text, 0);
    CUBBY_AUTO_CLOSE int run_fd = openat(spool->files_fd, run_id, O_RDONLY | O_CLOEXEC);
    if (is_spooled(spool, row) || (run_fd >= 0 && fsync(run_fd) < 0)) {
        return;
    }
    remove_hidden(row, cubby_get_string(row, "folder", ""));
    remove_hidden(row, out_dir);
    database_run_take(spool->database, "DELETE FROM deliveries WHERE id = ?",
                      CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(row, "id"))), NULL, NULL);
    unlinkat(spool->files_fd, run_id, AT_REMOVEDIR);
}

static int deliver_row(spool *spool, const cubby_value *row, const char *out_dir,
                       spool_reporter reporter, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *path = NULL;
    cubby_error cause = {0};
    int code = settle_earlier_try(spool, row, out_dir, &path, &cause);

    /* As when the commit that recorded it reported failure, so that the box kept the file. */
    if (code == 0 && !path && !is_spooled(spool, row)) {
        cubby_log(
            CUBBY_LOG_WARNING,
            "%s will not be delivered: its export failed, or the state folder's copy was deleted",
            cubby_get_string(row, "name", ""));
        forget(spool, row, out_dir);
        return 0;
    }
    if (code == 0 && !path) {
        code = place_file(spool, row, out_dir, &path, &cause);
    }
    CUBBY_AUTO_VALUE cubby_value *record = cubby_value_copy(row);
    cubby_object_remove(record, "spool");
    cubby_object_remove(record, "folder");
    cubby_object_remove(record, "stagings");
    cubby_object_remove(record, "staged_as");
    if (code < 0) {
        cubby_object_set_take(record, "error", cubby_string(cause.message));
        reporter.report(reporter.user, record);
        return cubby_fail(error, code, "cannot deliver %s: %s", cubby_get_string(row, "name", ""),
                          cause.message);
    }
    cubby_object_set_take(record, "path", CUBBY_MOVE(path));
    reporter.report(reporter.user, record);
    forget(spool, row, out_dir);
    return 0;
}

/* Reads the row only now, under the claim: another process may have got there first. A NULL
 * `out_dir` is the row's own folder. */
static int deliver_file(spool *spool, const cubby_value *file, bool recovered, const char *out_dir,
                        spool_reporter reporter, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(spool->database, "SELECT * FROM deliveries WHERE id = ?",
                                CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(file, "id"))), &rows,
                                error));
    if (cubby_count(rows) == 0) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *row = cubby_value_copy(cubby_at(rows, 0));
    cubby_object_set_take(row, "recovered", cubby_bool(recovered));
    return deliver_row(spool, row, out_dir ?: cubby_get_string(row, "folder", ""), reporter, error);
}

int spool_deliver(spool *spool, const cubby_value *file, spool_reporter reporter,
                  cubby_error *error) {
    return deliver_file(spool, file, false, NULL, reporter, error);
}

int spool_deliver_waiting(spool *spool, const spool_request *request, spool_reporter reporter,
                          cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *files = NULL;
    CUBBY_TRY(database_run_take(
        spool->database, "SELECT id, run_id, folder FROM deliveries WHERE chat = ? ORDER BY rowid",
        CUBBY_ARRAY_OF(cubby_string(request->chat)), &files, error));
    const char *out_dir = request->collect ? spool->out_dir : NULL;
    int failure = 0;
    for (size_t i = 0; i < cubby_count(files); i++) {
        const cubby_value *file = cubby_at(files, i);
        const char *run_id = cubby_get_string(file, "run_id", "");
        CUBBY_AUTO_CLOSE int claim = -1;
        cubby_error cause;
        int code = request->claimed_run && strcmp(run_id, request->claimed_run) == 0
                       ? 0
                       : claim_take(spool->folder_fd, run_id, &claim, &cause);
        code = code ?: deliver_file(spool, file, true, out_dir, reporter, &cause);
        bool ours = out_dir || cubby_text_equals(cubby_get_text(file, "folder"), spool->out_dir);
        if (code < 0 && ours && (claim >= 0 || code != CUBBY_BUSY)) {
            failure = cubby_fail(error, cause.code, "%s", cause.message);
        }
    }
    return failure;
}
