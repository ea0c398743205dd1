/* One table, one connection, one lock. */
#include "box/engine/store.h"

#include "sdk/core/msgpack.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <string.h>

#define FILE_NAME "boxes.db"
#define FORMAT_VERSION 1
#define BUSY_TIMEOUT_MS 5000
#define MAX_SPEC_BYTES ((size_t)1 << 20)

#define RECORD                                                                             \
    "id, door, tenant, name, spec, created_at_ms, used_at_ms, stopped_at_ms, size_bytes, " \
    "last_error, starts"
#define SELECT "SELECT " RECORD " FROM boxes "

static const char schema[] =
    "BEGIN;"
    "CREATE TABLE boxes (id TEXT PRIMARY KEY, door TEXT NOT NULL, tenant TEXT NOT NULL,"
    " name TEXT NOT NULL, spec BLOB NOT NULL, created_at_ms INT, used_at_ms INT,"
    " stopped_at_ms INT, size_bytes INT, last_error TEXT, starts INT, retention_ms INT,"
    " ephemeral INT, UNIQUE (door, tenant, name)) WITHOUT ROWID;"
    "PRAGMA user_version = 1;"
    "COMMIT";

typedef enum query {
    SAVE,
    DELETE,
    BY_ID,
    BY_KEY,
    MATCHING,
    EPHEMERAL,
    EXPIRING,
    COUNT,
    RECOVER,
    VERSION,
    QUERY_COUNT,
} query;

/* A parameter takes the member of its name. */
static const char *const queries[QUERY_COUNT] = {
    [SAVE] = "INSERT INTO boxes VALUES (:id, :door, :tenant, :name, :spec, :created_at_ms,"
             " :used_at_ms, :stopped_at_ms, :size_bytes, :last_error, :starts, :retention_ms,"
             " :ephemeral) ON CONFLICT (id) DO UPDATE SET name = :name, spec = :spec,"
             " used_at_ms = :used_at_ms, stopped_at_ms = :stopped_at_ms, size_bytes = :size_bytes,"
             " last_error = :last_error, starts = :starts, retention_ms = :retention_ms,"
             " ephemeral = :ephemeral",
    [DELETE] = "DELETE FROM boxes WHERE id = :id",
    [BY_ID] = SELECT "WHERE id = :id",
    [BY_KEY] = SELECT "WHERE door = :door AND tenant = :tenant AND name = :name",
    [MATCHING] = SELECT "WHERE door = ifnull(:door, door) AND tenant = ifnull(:tenant, tenant)"
                        " AND name = ifnull(:name, name) ORDER BY created_at_ms, name",
    [EPHEMERAL] = SELECT "WHERE ephemeral",
    [EXPIRING] = SELECT "WHERE stopped_at_ms > 0 AND ifnull(retention_ms, :usual) > 0 ORDER BY"
                        " stopped_at_ms + ifnull(retention_ms, :usual) / :speed LIMIT 16",
    [COUNT] = "SELECT count(*) AS number FROM boxes",
    [RECOVER] = "UPDATE boxes SET stopped_at_ms = :now WHERE stopped_at_ms = 0",
    [VERSION] = "PRAGMA user_version",
};

struct store {
    pthread_mutex_t lock;
    sqlite3 *database;
    sqlite3_stmt *prepared[QUERY_COUNT];
};

static int store_failure(store *store, cubby_error *error) {
    if (sqlite3_extended_errcode(store->database) == SQLITE_CONSTRAINT_UNIQUE) {
        return cubby_fail(error, CUBBY_EXISTS, "a box of that name exists");
    }
    return cubby_fail(error, CUBBY_SYSTEM, "cannot use " FILE_NAME " in the state folder: %s",
                      sqlite3_errmsg(store->database));
}

static void parameters_bind(sqlite3_stmt *statement, const cubby_value *parameters) {
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) {
        const cubby_value *value =
            cubby_get(parameters, sqlite3_bind_parameter_name(statement, i) + 1);
        cubby_text text = cubby_as_text(value);
        if (cubby_value_is(value, CUBBY_INT)) {
            sqlite3_bind_int64(statement, i, cubby_as_int(value, 0));
        } else if (cubby_value_is(value, CUBBY_STRING)) {
            sqlite3_bind_text(statement, i, text.data, (int)text.size, SQLITE_STATIC);
        } else if (cubby_value_is(value, CUBBY_BYTES)) {
            sqlite3_bind_blob(statement, i, text.data, (int)text.size, SQLITE_STATIC);
        }
    }
}

static cubby_value *column_read(sqlite3_stmt *statement, int column) {
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_INTEGER) {
        return cubby_int(sqlite3_column_int64(statement, column));
    }
    if (type != SQLITE_BLOB) {
        return cubby_string((const char *)sqlite3_column_text(statement, column));
    }
    cubby_text bytes = {.data = sqlite3_column_blob(statement, column)};
    bytes.size = (size_t)sqlite3_column_bytes(statement, column);
    cubby_value *value = NULL;
    return value_from_msgpack(bytes, &value, NULL) == 0 ? value : cubby_object();
}

/* `rows` may be NULL. */
static int run_take(store *store, query query, cubby_value *parameters, cubby_value **rows,
                    cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *owned = parameters;
    CUBBY_AUTO_VALUE cubby_value *found = cubby_array();
    if (cubby_value_failed(owned)) {
        return cubby_fail_memory(error);
    }
    CUBBY_LOCK(&store->lock);
    if (!store->prepared[query] && sqlite3_prepare_v2(store->database, queries[query], -1,
                                                      &store->prepared[query], NULL) != SQLITE_OK) {
        return store_failure(store, error);
    }
    sqlite3_stmt *statement = store->prepared[query];
    parameters_bind(statement, owned);
    int result;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
        cubby_value *row = cubby_object();
        for (int i = 0; i < sqlite3_column_count(statement); i++) {
            cubby_object_set_take(row, sqlite3_column_name(statement, i),
                                  column_read(statement, i));
        }
        cubby_array_push_take(found, row);
    }
    int code = result == SQLITE_DONE ? 0 : store_failure(store, error);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    if (code == 0 && cubby_value_failed(found)) {
        return cubby_fail_memory(error);
    }
    if (code == 0 && rows) {
        *rows = CUBBY_MOVE(found);
    }
    return code;
}

static int number_read(store *store, query query, int64_t *number, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(run_take(store, query, cubby_object(), &rows, error));
    *number = cubby_as_int(cubby_at(cubby_at(rows, 0), 0), 0);
    return 0;
}

static int execute(store *store, const char *sql, cubby_error *error) {
    return sqlite3_exec(store->database, sql, NULL, NULL, NULL) == SQLITE_OK
               ? 0
               : store_failure(store, error);
}

static int store_prepare(store *store, int state_fd, const char *state_dir, cubby_error *error) {
    /* Specs may hold secrets. SQLite gives its other files this one's mode. */
    int file = openat(state_fd, FILE_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) {
        return cubby_fail_errno(error, "cannot open %s/" FILE_NAME, state_dir);
    }
    close(file);
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/" FILE_NAME, state_dir);
    if (sqlite3_open_v2(cubby_as_text(path).data, &store->database,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK) {
        return store_failure(store, error);
    }
    sqlite3_busy_timeout(store->database, BUSY_TIMEOUT_MS); /* A backup may be reading. */
    int64_t version;
    CUBBY_TRY(number_read(store, VERSION, &version, error));
    if (version > FORMAT_VERSION) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s/" FILE_NAME " has format %lld, and this Cubby knows only up to %d; "
                          "upgrade Cubby, or use another --state",
                          state_dir, (long long)version, FORMAT_VERSION);
    }
    CUBBY_TRY(execute(
        store, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON",
        error));
    if (version == 0) {
        return execute(store, schema, error);
    }
    return run_take(store, RECOVER, CUBBY_OBJECT_OF({"now", cubby_int(cubby_epoch_ms())}), NULL,
                    error);
}

int store_open(int state_fd, const char *state_dir, store **opened, cubby_error *error) {
    store *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (store){.lock = PTHREAD_MUTEX_INITIALIZER};
    int code = store_prepare(made, state_fd, state_dir, error);
    if (code < 0) {
        store_close(made);
        return code;
    }
    *opened = made;
    return 0;
}

void store_close(store *store) {
    if (store) {
        for (size_t i = 0; i < QUERY_COUNT; i++) {
            sqlite3_finalize(store->prepared[i]);
        }
        sqlite3_close(store->database);
        free(store);
    }
}

int store_save(store *store, const cubby_value *record, cubby_error *error) {
    const cubby_value *spec = cubby_get(record, "spec");
    CUBBY_AUTO_BUFFER cubby_buffer packed = cubby_buffer_init(MAX_SPEC_BYTES);
    int code = value_to_msgpack(&packed, spec, error);
    CUBBY_TRY(cubby_buffer_check(&packed, "a box's settings", error));
    CUBBY_TRY(code);
    cubby_value *row = cubby_value_copy(record);
    cubby_object_set_take(row, "spec", cubby_bytes_take(&packed));
    cubby_object_set_take(row, "retention_ms", cubby_value_ref(cubby_get(spec, "retention_ms")));
    cubby_object_set_take(row, "ephemeral", cubby_int(cubby_get_bool(spec, "ephemeral", false)));
    return run_take(store, SAVE, row, NULL, error);
}

int store_delete(store *store, const char *id, cubby_error *error) {
    return run_take(store, DELETE, CUBBY_OBJECT_OF({"id", cubby_string(id)}), NULL, error);
}

int store_select(store *store, const box_key *key, cubby_value **records, cubby_error *error) {
    return run_take(store, key->door && key->tenant && key->name ? BY_KEY : MATCHING,
                    CUBBY_OBJECT_OF({"door", cubby_string(key->door)},
                                    {"tenant", cubby_string(key->tenant)},
                                    {"name", cubby_string(key->name)}),
                    records, error);
}

int store_select_id(store *store, const char *id, cubby_value **records, cubby_error *error) {
    return run_take(store, BY_ID, CUBBY_OBJECT_OF({"id", cubby_string(id)}), records, error);
}

int store_select_ephemeral(store *store, cubby_value **records, cubby_error *error) {
    return run_take(store, EPHEMERAL, cubby_object(), records, error);
}

int store_select_expiring(store *store, int64_t default_retention_ms, int64_t clock_speed,
                          cubby_value **records, cubby_error *error) {
    return run_take(store, EXPIRING,
                    CUBBY_OBJECT_OF({"usual", cubby_int(default_retention_ms)},
                                    {"speed", cubby_int(clock_speed)}),
                    records, error);
}

int store_count(store *store, int64_t *count, cubby_error *error) {
    return number_read(store, COUNT, count, error);
}
