/* One connection in WAL mode, under one lock, which a transaction keeps from start to end. */
#include "system/database.h"

#include "system/signals.h"

#include <cubby/wait.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

#define MAX_KEPT_STATEMENTS 64
#define CHECKPOINT_WAIT_MS 5000
#define CHECKPOINT_RETRY_MS 20

struct database {
    pthread_mutex_t lock;
    sqlite3 *handle;
    database_sync sync;
    int depth; /* Of transactions. */
    sqlite3_stmt *statements[MAX_KEPT_STATEMENTS];
    size_t sql_bytes[MAX_KEPT_STATEMENTS]; /* So that a search need not visit each. */
    size_t prepared_count;
    char name[];
};

static int database_fail(database *self, cubby_error *error) {
    int cause = sqlite3_errcode(self->handle), detail = sqlite3_extended_errcode(self->handle);
    bool taken = detail == SQLITE_CONSTRAINT_UNIQUE || detail == SQLITE_CONSTRAINT_PRIMARYKEY;
    int code = taken                  ? CUBBY_EXISTS
               : cause == SQLITE_FULL ? CUBBY_LIMIT
               : cause == SQLITE_BUSY ? CUBBY_BUSY
                                      : CUBBY_SYSTEM;
    const char *advice =
        cause == SQLITE_FULL || cause == SQLITE_IOERR       ? "; check the disk's free space"
        : cause == SQLITE_NOTADB || cause == SQLITE_CORRUPT ? "; restore it from a backup"
                                                            : "";
    return cubby_fail(error, code, "cannot use %s: %s%s", self->name, sqlite3_errmsg(self->handle),
                      advice);
}

static int execute(database *self, const char *sql, cubby_error *error) {
    int status = sqlite3_exec(self->handle, sql, NULL, NULL, NULL);
    return status == SQLITE_OK ? 0 : database_fail(self, error);
}

static void release(database **held) {
    if (*held) {
        pthread_mutex_unlock(&CUBBY_MOVE(*held)->lock);
        suspend_release(&(bool){true});
    }
}

static database *hold(database *self) {
    pthread_mutex_lock(&self->lock);
    suspend_hold();
    return self;
}

/* Readies the connection for a statement or a transaction. */
static int sync_choose(database *self, database_sync sync, cubby_error *error) {
    /* After some failures SQLite rolls back by itself. What follows must not be stored alone. */
    if (self->depth > 0 && sqlite3_get_autocommit(self->handle)) {
        return cubby_fail(error, CUBBY_SYSTEM, "cannot use %s: an earlier part of a change failed",
                          self->name);
    }
    if (self->depth == 0 && sync != self->sync) {
        bool synced = sync == DATABASE_SYNCED;
        CUBBY_TRY(execute(
            self, synced ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL", error));
        self->sync = sync;
    }
    return 0;
}

static sqlite3_stmt *statement_prepare(database *self, const char *sql) {
    size_t bytes = strlen(sql);
    for (size_t i = 0; i < MAX_KEPT_STATEMENTS; i++) {
        if (self->sql_bytes[i] == bytes && self->statements[i] &&
            strcmp(sqlite3_sql(self->statements[i]), sql) == 0) {
            return self->statements[i];
        }
    }
    self->sql_bytes[self->prepared_count % MAX_KEPT_STATEMENTS] = bytes;
    sqlite3_stmt **oldest = &self->statements[self->prepared_count++ % MAX_KEPT_STATEMENTS];
    sqlite3_finalize(*oldest);
    sqlite3_prepare_v2(self->handle, sql, -1, oldest, NULL);
    return *oldest;
}

static void statement_reset(sqlite3_stmt **statement) {
    if (*statement) {
        sqlite3_reset(*statement);
        sqlite3_clear_bindings(*statement);
    }
}

/* As execute(), for one statement that is run often. */
static int execute_kept(database *self, const char *sql, cubby_error *error) {
    CUBBY_CLEANUP(statement_reset) sqlite3_stmt *statement = statement_prepare(self, sql);
    return statement && sqlite3_step(statement) == SQLITE_DONE ? 0 : database_fail(self, error);
}

static int parameter_bind(sqlite3_stmt *statement, int index, const cubby_value *parameters) {
    const char *name = sqlite3_bind_parameter_name(statement, index);
    const cubby_value *value = name && name[0] == ':' ? cubby_get(parameters, name + 1)
                                                      : cubby_at(parameters, (size_t)index - 1);
    cubby_text text = cubby_as_text(value);
    switch (cubby_value_type(value)) {
    case CUBBY_BOOL:
    case CUBBY_INT:
        return sqlite3_bind_int64(statement, index,
                                  cubby_as_int(value, cubby_as_bool(value, false)));
    case CUBBY_STRING:
        return sqlite3_bind_text64(statement, index, text.data, text.size, SQLITE_STATIC,
                                   SQLITE_UTF8);
    case CUBBY_BYTES:
        return sqlite3_bind_blob64(statement, index, text.data, text.size, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

static cubby_value *column_read(sqlite3_stmt *statement, int column) {
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_INTEGER || type == SQLITE_NULL) {
        return type == SQLITE_NULL ? NULL : cubby_int(sqlite3_column_int64(statement, column));
    }
    cubby_text text = {.data = sqlite3_column_blob(statement, column)};
    text.size = (size_t)sqlite3_column_bytes(statement, column);
    return type == SQLITE_BLOB ? cubby_bytes(text.data, text.size) : cubby_string_text(text);
}

static int run_take(database *self, database_sync sync, const char *sql, cubby_value *parameters,
                    cubby_value **rows, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *owned = parameters, *found = cubby_array();
    if (cubby_value_failed(owned)) {
        return cubby_fail_memory(error);
    }
    CUBBY_CLEANUP(release) database *held = hold(self);
    CUBBY_CLEANUP(statement_reset) sqlite3_stmt *statement = statement_prepare(self, sql);
    if (!statement) {
        return database_fail(self, error);
    }
    CUBBY_TRY(sync_choose(self, sqlite3_stmt_readonly(statement) ? self->sync : sync, error));
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) {
        if (parameter_bind(statement, i, owned) != SQLITE_OK) {
            return database_fail(self, error);
        }
    }
    int status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
        cubby_value *row = cubby_object();
        for (int i = 0; i < sqlite3_column_count(statement); i++) {
            cubby_object_set_take(row, sqlite3_column_name(statement, i),
                                  column_read(statement, i));
        }
        cubby_array_push_take(found, row);
    }
    if (status != SQLITE_DONE) {
        return database_fail(self, error);
    }
    if (cubby_value_failed(found)) {
        return cubby_fail_memory(error);
    }
    if (rows) {
        *rows = CUBBY_MOVE(found);
    }
    return 0;
}

int database_run_take(database *self, const char *sql, cubby_value *parameters, cubby_value **rows,
                      cubby_error *error) {
    return run_take(self, DATABASE_SYNCED, sql, parameters, rows, error);
}

int database_run_unsynced_take(database *self, const char *sql, cubby_value *parameters,
                               cubby_value **rows, cubby_error *error) {
    return run_take(self, DATABASE_UNSYNCED, sql, parameters, rows, error);
}

int database_begin(database *self, database_sync sync, database **transaction, cubby_error *error) {
    CUBBY_CLEANUP(release) database *held = hold(self);
    CUBBY_TRY(sync_choose(self, sync, error));
    CUBBY_TRY(execute_kept(self, self->depth ? "SAVEPOINT part" : "BEGIN IMMEDIATE", error));
    self->depth++;
    *transaction = CUBBY_MOVE(held);
    return 0;
}

int database_commit(database **transaction, cubby_error *error) {
    database *self = *transaction;
    int code = execute_kept(self, self->depth > 1 ? "RELEASE part" : "COMMIT", error);
    if (code < 0) {
        database_roll_back(transaction);
        return code;
    }
    self->depth--;
    release(transaction);
    return 0;
}

void database_roll_back(database **transaction) {
    database *self = *transaction;
    if (self) {
        execute(self, --self->depth ? "ROLLBACK TO part; RELEASE part" : "ROLLBACK", NULL);
        release(transaction);
    }
}

/* A checkpoint waits for readers and writers, but gives up at once if another one is running. */
int database_scrub(database *self, cubby_error *error) {
    CUBBY_CLEANUP(release) database *held = hold(self);
    CUBBY_TRY(sync_choose(self, DATABASE_SYNCED, error));
    CUBBY_TRY(execute(self, "VACUUM", error));
    cubby_wait wait = cubby_wait_for(CHECKPOINT_WAIT_MS);
    while (sqlite3_wal_checkpoint_v2(self->handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL)) {
        if (sqlite3_errcode(self->handle) != SQLITE_BUSY ||
            cubby_wait_sleep(wait, CHECKPOINT_RETRY_MS, "", NULL) < 0) {
            return database_fail(self, error);
        }
    }
    return 0;
}

static int connect_with(database *self, const char *path, int busy_timeout_ms, const char *sql) {
    sqlite3_close(self->handle);
    int status =
        sqlite3_open_v2(path, &self->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    if (status != SQLITE_OK) {
        return status;
    }
    sqlite3_busy_timeout(self->handle, busy_timeout_ms);
    return sqlite3_exec(self->handle, sql, NULL, NULL, NULL);
}

/* Even reading a database in WAL mode makes a file of 32 KiB, unless it is opened exclusively. */
static int database_connect(database *self, const char *path, const database_options *options,
                            cubby_error *error) {
    int status = connect_with(self, path, options->busy_timeout_ms, "PRAGMA user_version");
    if (!options->shared &&
        (status == SQLITE_IOERR || status == SQLITE_FULL || status == SQLITE_CANTOPEN)) {
        status = connect_with(self, path, options->busy_timeout_ms,
                              "PRAGMA locking_mode = EXCLUSIVE; PRAGMA user_version");
    }
    return status == SQLITE_OK ? 0 : database_fail(self, error);
}

/* SQLite gives its other files this one's mode. One that exists is not opened here, because closing
 * it would drop the locks of this process's other connections. */
static int file_make(const char *path, cubby_error *error) {
    CUBBY_AUTO_CLOSE int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file >= 0 || (errno == EEXIST && eaccess(path, R_OK | W_OK) == 0)
               ? 0
               : cubby_fail_errno(error, "cannot open %s", path);
}

/* The steps need no sync: the first synced change brings them to disk, and until then a power cut
 * only makes them run again. */
static int steps_run(database *self, const database_options *options, size_t format,
                     cubby_error *error) {
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(self, DATABASE_UNSYNCED, &transaction, error));
    for (; format < options->step_count; format++) {
        CUBBY_TRY(execute(self, options->steps[format], error));
    }
    char stamp[64];
    snprintf(stamp, sizeof stamp, "PRAGMA user_version = %zu", format);
    CUBBY_TRY(execute(self, stamp, error));
    return database_commit(&transaction, error);
}

static int database_migrate(database *self, const char *path, const database_options *options,
                            cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(self, "PRAGMA user_version", NULL, &rows, error));
    int64_t format = cubby_get_int(cubby_at(rows, 0), "user_version", 0);
    if (format < 0 || (size_t)format > options->step_count) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s has format %lld, and this Cubby reads up to %zu; upgrade Cubby, or "
                          "use another --state",
                          path, (long long)format, options->step_count);
    }
    CUBBY_TRY(execute(self, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL", error));
    CUBBY_TRY(execute(self, options->pragmas ? options->pragmas : "", error));
    /* With its two other files left in place, it opens on a disk that has no inode to spare. */
    sqlite3_file_control(self->handle, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){!options->shared});
    return (size_t)format < options->step_count ? steps_run(self, options, (size_t)format, error)
                                                : 0;
}

int database_open_file(const char *path, const database_options *options, database **opened,
                       cubby_error *error) {
    const char *name = options->name ? options->name : path;
    AUTO_DATABASE database *self = malloc(sizeof *self + strlen(name) + 1);
    if (!self) {
        return cubby_fail_memory(error);
    }
    *self = (database){.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    memcpy(self->name, name, strlen(name) + 1);
    SUSPEND_LATER;
    CUBBY_TRY(options->steps ? file_make(path, error) : 0);
    CUBBY_TRY(database_connect(self, path, options, error));
    CUBBY_TRY(options->steps ? database_migrate(self, path, options, error) : 0);
    *opened = CUBBY_MOVE(self);
    return 0;
}

void database_close(database *self) {
    if (self) {
        SUSPEND_LATER;
        for (size_t i = 0; i < MAX_KEPT_STATEMENTS; i++) {
            sqlite3_finalize(self->statements[i]);
        }
        sqlite3_close(self->handle);
        free(self);
    }
}

void database_clear(database **self) {
    database_close(CUBBY_MOVE(*self));
}

sqlite3 *database_handle(database *self) {
    return self->handle;
}
