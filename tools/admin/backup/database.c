/* SQLite's backup interface, into a temporary file. */
#include "tools/admin/backup/database.h"

#include "system/database.h"

#include <fcntl.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>

static int pages_copy(const char *path, const char *copy_path, const char *amendment,
                      cubby_error *error) {
    /* A reader that may write clears its -wal and -shm files away, if it is the last to leave. */
    const database_options options = {.busy_timeout_ms = 30000};
    AUTO_DATABASE database *source = NULL, *target = NULL;
    CUBBY_TRY(database_open_file(path, &options, &source, error));
    CUBBY_TRY(database_open_file(copy_path, &options, &target, error));
    sqlite3 *copy = database_handle(target);
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", database_handle(source), "main");
    int status = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy);
    sqlite3_backup_finish(backup);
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
