/* Delivery, exactly once. Each step is synced before the next:
 *
 *   1. the bytes go to the spool folder     without a row they are swept, and the box has the file
 *   2. a row records them and `folder`      the file is accepted
 *   3. a copy goes to a hidden folder there it is written again until the row says otherwise
 *   4. the row's `staged_as` names it       from here the hidden folder is the witness:
 *   5. the copy is renamed out of it        empty, the file is done; gone, somebody deleted it
 *   6. the spooled bytes go, then the hidden folder and the row */
#define OPENSSL_SUPPRESS_DEPRECATED /* SHA256_Update and its kin cannot fail. */
#include "tools/host/store/delivery.h"

#include "sdk/core/file.h"
#include "tools/host/store/claim.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <fcntl.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_NAMESAKES 100000
#define MAX_EXTENSION_BYTES 32
#define PIECE_BYTES (128 << 10)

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

static int sync_folder(int folder_fd, const char *what, cubby_error *error) {
    return fsync(folder_fd) < 0 ? cubby_fail_errno(error, "cannot sync %s", what) : 0;
}

/* A commit that reports failure may still be found after a restart, unless a later one has been
 * written over it. The count makes every call a write. */
static int set_stage(spool *spool, const cubby_value *file, const char *folder, const char *name,
                     cubby_error *error) {
    return database_run_take(
        spool->database,
        "UPDATE outbox SET folder = ?, staged_as = ?, stagings = stagings + 1 WHERE seq = ?",
        CUBBY_ARRAY_OF(cubby_string(folder), cubby_string(name),
                       cubby_value_ref(cubby_get(file, "seq"))),
        NULL, error);
}

static bool is_spooled(spool *spool, const cubby_value *row) {
    file_name spooled = spooled_name(row);
    return faccessat(spool->files_fd, spooled.text, F_OK, 0) == 0 || errno != ENOENT;
}

/* Reads `from_fd` to its end, into `to_fd` if that is open. Gives 1 if it held the file's bytes. */
static int copy_checked(const cubby_value *file, int from_fd, int to_fd, const char *out_dir,
                        cubby_error *error) {
    char piece[PIECE_BYTES];
    SHA256_CTX digest;
    SHA256_Init(&digest);
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(from_fd, piece, sizeof piece))) != 0;) {
        if (size < 0) {
            return cubby_fail_errno(error, "cannot read its copy");
        }
        SHA256_Update(&digest, piece, (size_t)size);
        if (to_fd >= 0) {
            CUBBY_TRY(fd_write_all(to_fd, (cubby_text){piece, (size_t)size}, cubby_wait_forever(),
                                   out_dir, error));
        }
    }
    unsigned char sum[SHA256_DIGEST_LENGTH];
    char hex[CUBBY_SHA256_HEX_SIZE];
    SHA256_Final(sum, &digest);
    cubby_hex_encode(hex, sum, sizeof sum);
    return cubby_text_equals(cubby_get_text(file, "sha256"), hex);
}

static bool lies_in(int folder_fd, const cubby_value *row) {
    CUBBY_AUTO_CLOSE int fd = openat(folder_fd, cubby_get_string(row, "staged_as", ""),
                                     O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_size == cubby_get_int(row, "size", -1) &&
           copy_checked(row, fd, -1, NULL, NULL) > 0;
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

static int write_copy(spool *spool, const cubby_value *file, int out_fd, const char *out_dir,
                      cubby_error *error) {
    file_name spooled = spooled_name(file), copy = copy_name(file);
    CUBBY_AUTO_CLOSE int from_fd = openat(spool->files_fd, spooled.text, O_RDONLY | O_CLOEXEC);
    if (from_fd < 0) {
        return cubby_fail_errno(error, "cannot read chat/spool/%s in the state folder",
                                spooled.text);
    }
    CUBBY_AUTO_CLOSE int to_fd =
        openat(out_fd, copy.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (to_fd < 0) {
        return cubby_fail_errno(error, "cannot write to %s", out_dir);
    }
    int whole = copy_checked(file, from_fd, to_fd, out_dir, error);
    CUBBY_TRY(whole);
    if (!whole) {
        return cubby_fail(error, CUBBY_INVALID,
                          "its copy in the state folder, chat/spool/%s, is damaged; delete it to "
                          "give the file up",
                          spooled.text);
    }
    return fsync(to_fd) < 0 ? cubby_fail_errno(error, "cannot write to %s", out_dir) : 0;
}

static int write_hidden_copy(spool *spool, const cubby_value *file, int out_fd, const char *out_dir,
                             cubby_error *error) {
    file_name hidden = hidden_name(file);
    CUBBY_AUTO_CLOSE int hidden_fd =
        mkdirat(out_fd, hidden.text, 0700) < 0
            ? -1
            : openat(out_fd, hidden.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (hidden_fd < 0) {
        return cubby_fail_errno(error, "cannot write to %s", out_dir);
    }
    int code = write_copy(spool, file, out_fd, out_dir, error)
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

/* What cannot be removed is settled by the next try, as is a row that a power cut brings back. */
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
    database_run_unsynced_take(spool->database, "DELETE FROM outbox WHERE seq = ?",
                               CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(row, "seq"))), NULL, NULL);
    unlinkat(spool->files_fd, run_id, AT_REMOVEDIR);
}

static int deliver_row(spool *spool, const cubby_value *row, const char *out_dir,
                       delivery_reporter reporter, cubby_error *error) {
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
    static const char *const told[] = {"id",   "chat", "run_id", "name",
                                       "type", "size", "sha256", "recovered"};
    CUBBY_AUTO_VALUE cubby_value *record = cubby_object();
    for (size_t i = 0; i < CUBBY_COUNT(told); i++) {
        cubby_object_set_take(record, told[i], cubby_value_ref(cubby_get(row, told[i])));
    }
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
                        delivery_reporter reporter, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(spool->database, "SELECT * FROM outbox WHERE id = ?",
                                CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(file, "id"))), &rows,
                                error));
    if (cubby_count(rows) == 0) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *row = cubby_value_copy(cubby_at(rows, 0));
    cubby_object_set_take(row, "recovered", cubby_bool(recovered));
    return deliver_row(spool, row, out_dir ?: cubby_get_string(row, "folder", ""), reporter, error);
}

int delivery_make(spool *spool, const cubby_value *file, delivery_reporter reporter,
                  cubby_error *error) {
    return deliver_file(spool, file, false, NULL, reporter, error);
}

int delivery_make_waiting(spool *spool, const delivery_request *request, delivery_reporter reporter,
                          cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *files = NULL;
    CUBBY_TRY(database_run_take(
        spool->database,
        "SELECT id, run_id, folder FROM outbox WHERE launcher = ? AND folder NOT NULL ORDER BY seq",
        CUBBY_ARRAY_OF(cubby_string(request->launcher)), &files, error));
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
