/* The database's format, and statements with values for parameters and rows. */
#include "tools/host/store/database.h"

#include "system/suspend.h"

#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/file.h>

#define BUSY_TIMEOUT_MS 30000

struct database {
    pthread_mutex_t lock;
    sqlite3 *handle;
    char path[PATH_MAX];
};

/* Step N brings a database of format N to the next. A new one takes them all. */
static const char *const steps[] = {
    "BEGIN IMMEDIATE;"
    "CREATE TABLE history (conversation TEXT NOT NULL, seq INTEGER NOT NULL,"
    " event_id TEXT NOT NULL, message TEXT NOT NULL, created_at INTEGER NOT NULL,"
    " PRIMARY KEY (conversation, seq));"
    "CREATE TABLE state (owner TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,"
    " PRIMARY KEY (owner, key));"
    "CREATE TABLE deliveries (id TEXT PRIMARY KEY, chat TEXT NOT NULL, run_id TEXT NOT NULL,"
    " name TEXT NOT NULL, type TEXT NOT NULL, size INTEGER NOT NULL, sha256 TEXT NOT NULL,"
    " spool TEXT NOT NULL, folder TEXT NOT NULL, staged_as TEXT,"
    " stagings INTEGER NOT NULL DEFAULT 0);"
    "PRAGMA user_version = 1;"
    "COMMIT;",

    "BEGIN IMMEDIATE;"
    "CREATE TABLE chats (launcher TEXT PRIMARY KEY, conversations INTEGER NOT NULL);"
    "CREATE TABLE turns (seq INTEGER PRIMARY KEY, run_id TEXT NOT NULL, launcher TEXT NOT NULL,"
    " conversation TEXT NOT NULL, sender TEXT NOT NULL, ended_at INTEGER NOT NULL,"
    " status TEXT NOT NULL, reuse_key TEXT, calls INTEGER NOT NULL,"
    " unreported_calls INTEGER NOT NULL, input_tokens INTEGER NOT NULL,"
    " cached_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL,"
    " reasoning_tokens INTEGER NOT NULL);"
    "CREATE INDEX turns_of_chat ON turns (launcher, seq);"
    "PRAGMA user_version = 2;"
    "COMMIT;",
};

#define DATABASE_FORMAT ((int)CUBBY_COUNT(steps))

static int fail_database(database *database, cubby_error *error) {
    int cause = sqlite3_errcode(database->handle);
    int code = cause == SQLITE_FULL   ? CUBBY_LIMIT
               : cause == SQLITE_BUSY ? CUBBY_BUSY
                                      : CUBBY_SYSTEM;
    bool space = cause == SQLITE_FULL || cause == SQLITE_IOERR;
    return cubby_fail(error, code, "%s: %s%s", database->path, sqlite3_errmsg(database->handle),
                      space ? "; check the disk's free space" : "");
}

static int execute(database *database, const char *sql, cubby_error *error) {
    if (sqlite3_exec(database->handle, sql, NULL, NULL, NULL) != SQLITE_OK) {
        return fail_database(database, error);
    }
    return 0;
}

static void statement_clear(sqlite3_stmt **statement) {
    sqlite3_finalize(*statement);
}

static int bind_parameter(sqlite3_stmt *statement, int index, const cubby_value *value) {
    cubby_text text = cubby_as_text(value);
    switch (cubby_value_type(value)) {
    case CUBBY_INT:
        return sqlite3_bind_int64(statement, index, cubby_as_int(value, 0));
    case CUBBY_STRING:
        return sqlite3_bind_text64(statement, index, text.data, text.size, SQLITE_STATIC,
                                   SQLITE_UTF8);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

static cubby_value *read_row(sqlite3_stmt *statement) {
    cubby_value *row = cubby_object();
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        cubby_value *cell = NULL;
        int type = sqlite3_column_type(statement, i);
        if (type == SQLITE_INTEGER) {
            cell = cubby_int(sqlite3_column_int64(statement, i));
        } else if (type != SQLITE_NULL) {
            const char *data = (const char *)sqlite3_column_text(statement, i);
            cell =
                cubby_string_text((cubby_text){data, (size_t)sqlite3_column_bytes(statement, i)});
        }
        cubby_object_set_take(row, sqlite3_column_name(statement, i), cell);
    }
    return row;
}

static int run_statement(database *database, const char *sql, const cubby_value *parameters,
                         cubby_value **rows, cubby_error *error) {
    CUBBY_CLEANUP(statement_clear) sqlite3_stmt *statement = NULL;
    if (cubby_value_failed(parameters)) {
        return cubby_fail_memory(error);
    }
    if (sqlite3_prepare_v2(database->handle, sql, -1, &statement, NULL) != SQLITE_OK) {
        return fail_database(database, error);
    }
    for (size_t i = 0; i < cubby_count(parameters); i++) {
        if (bind_parameter(statement, (int)i + 1, cubby_at(parameters, i)) != SQLITE_OK) {
            return fail_database(database, error);
        }
    }
    CUBBY_AUTO_VALUE cubby_value *found = cubby_array();
    int step;
    while ((step = sqlite3_step(statement)) == SQLITE_ROW) {
        cubby_array_push_take(found, read_row(statement));
    }
    if (step != SQLITE_DONE) {
        return fail_database(database, error);
    }
    if (cubby_value_failed(found)) {
        return cubby_fail_memory(error);
    }
    if (rows) {
        *rows = CUBBY_MOVE(found);
    }
    return 0;
}

static int connect_database(database *database, cubby_error *error) {
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(database->path, &database->handle, flags, NULL) != SQLITE_OK) {
        return fail_database(database, error);
    }
    sqlite3_busy_timeout(database->handle, BUSY_TIMEOUT_MS);

    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(run_statement(database, "PRAGMA user_version", cubby_null(), &rows, error));
    int64_t format = cubby_get_int(cubby_at(rows, 0), "user_version", 0);
    if (format < 0 || format > DATABASE_FORMAT) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s has format %lld, and this Cubby reads up to %d; upgrade Cubby",
                          database->path, (long long)format, DATABASE_FORMAT);
    }
    CUBBY_TRY(execute(database, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL", error));
    for (; format < DATABASE_FORMAT; format++) {
        CUBBY_TRY(execute(database, steps[format], error));
    }
    return 0;
}

int database_open(const char *folder, int folder_fd, database **opened, cubby_error *error) {
    database *made = calloc(1, sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    pthread_mutex_init(&made->lock, NULL);
    snprintf(made->path, sizeof made->path, "%s/chat.db", folder);

    /* SQLite does not wait for its lock when it changes the journal mode, so openers take turns. */
    SUSPEND_LATER;
    int code = TEMP_FAILURE_RETRY(flock(folder_fd, LOCK_EX)) < 0
                   ? cubby_fail_errno(error, "cannot lock %s", folder)
                   : connect_database(made, error);
    flock(folder_fd, LOCK_UN);
    if (code < 0) {
        database_close(made);
        return code;
    }
    *opened = made;
    return 0;
}

void database_close(database *database) {
    if (database) {
        SUSPEND_LATER;
        sqlite3_close(database->handle);
        pthread_mutex_destroy(&database->lock);
        free(database);
    }
}

int database_run_take(database *database, const char *sql, cubby_value *parameters,
                      cubby_value **rows, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *owned = parameters;
    CUBBY_LOCK(&database->lock);
    SUSPEND_LATER;
    return run_statement(database, sql, owned, rows, error);
}

int database_run_batch(database *database, const char *sql, const cubby_value *batch,
                       cubby_error *error) {
    CUBBY_LOCK(&database->lock);
    SUSPEND_LATER;
    int code = execute(database, "BEGIN IMMEDIATE", error);
    for (size_t i = 0; code == 0 && i < cubby_count(batch); i++) {
        code = run_statement(database, sql, cubby_at(batch, i), NULL, error);
    }
    if (code == 0) {
        code = execute(database, "COMMIT", error);
    }
    if (code < 0) {
        execute(database, "ROLLBACK", NULL);
    }
    return code;
}
