/* SQLite's backup interface, into a temporary file. */
#include "tools/admin/backup/database.h"

#include "system/sqlite_file.h"

#include <cubby/cleanup.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#define BUSY_TIMEOUT_MS 30000

static void connection_clear(sqlite3 **connection) {
    sqlite3_close(*connection);
}

static int pages_copy(const char *path, const char *copy_path, const char *amendment,
                      cubby_error *error) {
    CUBBY_CLEANUP(connection_clear) sqlite3 *source = NULL;
    CUBBY_CLEANUP(connection_clear) sqlite3 *copy = NULL;
    /* A reader that may write clears its -wal and -shm files away, if it is the last to leave. */
    int status = sqlite_file_open(path, BUSY_TIMEOUT_MS, &source);
    if (status == SQLITE_OK) {
        status = sqlite3_open_v2(copy_path, &copy, SQLITE_OPEN_READWRITE, NULL);
    }
    if (status == SQLITE_OK) {
        sqlite3_backup *backup = sqlite3_backup_init(copy, "main", source, "main");
        status = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy);
        sqlite3_backup_finish(backup);
    }
    if (status == SQLITE_DONE) {
        status = sqlite3_exec(copy, amendment ? amendment : "", NULL, NULL, NULL);
    }
    if (status == SQLITE_OK) {
        status = sqlite3_exec(copy, "PRAGMA wal_checkpoint(TRUNCATE)", NULL, NULL, NULL);
    }
    return status == SQLITE_OK ? 0
                               : cubby_fail(error, CUBBY_SYSTEM, "cannot copy %s to %s: %s", path,
                                            copy_path, sqlite3_errstr(status));
}

static int snapshot_in(const char *folder, const char *path, const char *amendment, int *fd,
                       cubby_error *error) {
    char copy_path[PATH_MAX];
    snprintf(copy_path, sizeof copy_path, "%s/cubby-backup-XXXXXX", folder);
    CUBBY_AUTO_CLOSE int copy = mkostemp(copy_path, O_CLOEXEC);
    if (copy < 0) {
        return cubby_fail_errno(error, "cannot make %s; set TMPDIR", copy_path);
    }
    int result = pages_copy(path, copy_path, amendment, error);
    unlink(copy_path);
    CUBBY_TRY(result);
    *fd = cubby_fd_move(&copy);
    return 0;
}

/* A backup is most wanted when the disk is full, and that disk may hold the temporary folder. */
int database_snapshot(const char *path, const char *amendment, int *fd, cubby_error *error) {
    const char *folder = getenv("TMPDIR");
    int result = snapshot_in(folder ? folder : "/tmp", path, amendment, fd, error);
    return result < 0 && snapshot_in("/dev/shm", path, amendment, fd, NULL) == 0 ? 0 : result;
}
