/* Even reading a database in WAL mode makes a file of 32 KiB, unless it is opened exclusively. */
#include "system/sqlite_file.h"

#include <stddef.h>

#define FIRST_READ "PRAGMA user_version"

static int open_with(const char *path, int busy_timeout_ms, const char *sql, sqlite3 **opened) {
    int status = sqlite3_open_v2(path, opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    if (status != SQLITE_OK) {
        return status;
    }
    sqlite3_busy_timeout(*opened, busy_timeout_ms);
    return sqlite3_exec(*opened, sql, NULL, NULL, NULL);
}

int sqlite_file_open(const char *path, int busy_timeout_ms, sqlite3 **opened) {
    int status = open_with(path, busy_timeout_ms, FIRST_READ, opened);
    if (status != SQLITE_IOERR && status != SQLITE_FULL && status != SQLITE_CANTOPEN) {
        return status;
    }
    sqlite3_close(*opened);
    return open_with(path, busy_timeout_ms, "PRAGMA locking_mode = EXCLUSIVE;" FIRST_READ, opened);
}
