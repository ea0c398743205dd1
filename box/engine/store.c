/* One connection, one lock. */
#include "box/engine/store.h"

#include "box/engine/state.h"
#include "box/init/census.h"
#include "sdk/core/msgpack.h"
#include "system/sqlite_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

#define BUSY_TIMEOUT_MS 5000 /* A backup may be reading. */
#define MAX_SPEC_BYTES ((size_t)1 << 20)
#define CLOCK_SAVE_MS ((int64_t)3600 * 1000)
#define MAX_REMEMBERED_EXPIRIES "100000"

#define RECORD                                                                             \
    "id, door, tenant, name, spec, created_at_ms, used_at_ms, stopped_at_ms, size_bytes, " \
    "last_error, starts, entries, ceiling_bytes, ceiling_entries, news"
#define SELECT "SELECT " RECORD " FROM boxes "
#define WHERE_KEY "WHERE door = :door AND tenant = :tenant AND name = :name"

/* Each takes the file from the format of its index to the next. */
static const char *const migrations[] = {
    "CREATE TABLE boxes (id TEXT PRIMARY KEY, door TEXT NOT NULL, tenant TEXT NOT NULL,"
    " name TEXT NOT NULL, spec BLOB NOT NULL, created_at_ms INT, used_at_ms INT,"
    " stopped_at_ms INT, size_bytes INT, last_error TEXT, starts INT, retention_ms INT,"
    " ephemeral INT, UNIQUE (door, tenant, name)) WITHOUT ROWID;"
    "PRAGMA user_version = 1",

    "ALTER TABLE boxes ADD entries INT;"
    "ALTER TABLE boxes ADD ceiling_bytes INT;"
    "ALTER TABLE boxes ADD ceiling_entries INT;"
    "ALTER TABLE boxes ADD news TEXT;"
    "ALTER TABLE boxes ADD stopped_clock_ms INT DEFAULT 0;"
    "ALTER TABLE boxes ADD kept INT DEFAULT 0;"
    "CREATE TABLE expired (door TEXT, tenant TEXT, name TEXT, UNIQUE (door, tenant, name));"
    "CREATE TABLE clock (clock_ms INT, boot TEXT, uptime_ms INT);"
    "INSERT INTO clock VALUES (0, NULL, NULL);"
    "PRAGMA user_version = 2",
};

#define FORMAT_VERSION ((int64_t)CUBBY_COUNT(migrations))

typedef enum query {
    SAVE,
    DELETE,
    BY_ID,
    BY_KEY,
    MATCHING,
    EPHEMERAL,
    EXPIRING,
    KEEP,
    COUNT,
    COUNT_WITH_FILES,
    RECOVER,
    VERSION,
    EXPIRY_ADD,
    EXPIRY_TRIM,
    EXPIRY_TAKE,
    CLOCK_READ,
    CLOCK_SAVE,
    QUERY_COUNT,
} query;

/* A parameter takes the member of its name. */
static const char *const queries[QUERY_COUNT] = {
    [SAVE] = "INSERT INTO boxes (" RECORD ", retention_ms, ephemeral, stopped_clock_ms)"
             " VALUES (:id, :door, :tenant, :name, :spec, :created_at_ms, :used_at_ms,"
             " :stopped_at_ms, :size_bytes, :last_error, :starts, :entries, :ceiling_bytes,"
             " :ceiling_entries, :news, :retention_ms, :ephemeral, :clock_ms)"
             " ON CONFLICT (id) DO UPDATE SET name = :name, spec = :spec,"
             " used_at_ms = :used_at_ms, stopped_at_ms = :stopped_at_ms, size_bytes = :size_bytes,"
             " last_error = :last_error, starts = :starts, entries = :entries,"
             " ceiling_bytes = :ceiling_bytes, ceiling_entries = :ceiling_entries, news = :news,"
             " retention_ms = :retention_ms, ephemeral = :ephemeral, kept = 0, stopped_clock_ms ="
             " iif(stopped_at_ms = :stopped_at_ms, stopped_clock_ms, :clock_ms)",
    [DELETE] = "DELETE FROM boxes WHERE id = :id",
    [BY_ID] = SELECT "WHERE id = :id",
    [BY_KEY] = SELECT WHERE_KEY,
    [MATCHING] = SELECT "WHERE door = ifnull(:door, door) AND tenant = ifnull(:tenant, tenant)"
                        " AND name = ifnull(:name, name) ORDER BY created_at_ms, name",
    [EPHEMERAL] = SELECT "WHERE ephemeral",
    [EXPIRING] = "SELECT id, spec, stopped_at_ms, stopped_clock_ms + ifnull(retention_ms, :usual)"
                 " - :clock_ms AS left_ms FROM boxes WHERE stopped_at_ms > 0"
                 " AND ifnull(retention_ms, iif(kept AND :sparing, 0, :usual)) > 0"
                 " ORDER BY left_ms LIMIT 16",
    [KEEP] = "UPDATE boxes SET kept = 1 WHERE id = :id AND stopped_at_ms = :stopped_at_ms",
    [COUNT] = "SELECT count(*) FROM boxes",
    [COUNT_WITH_FILES] = "SELECT count(*) FROM boxes WHERE size_bytes > 0 AND NOT ephemeral",
    [RECOVER] = "UPDATE boxes SET stopped_at_ms = :now, stopped_clock_ms = :clock_ms"
                " WHERE stopped_at_ms = 0",
    [VERSION] = "PRAGMA user_version",
    [EXPIRY_ADD] = "REPLACE INTO expired VALUES (:door, :tenant, :name)",
    [EXPIRY_TRIM] =
        "DELETE FROM expired WHERE rowid <= last_insert_rowid() - " MAX_REMEMBERED_EXPIRIES,
    [EXPIRY_TAKE] = "DELETE FROM expired " WHERE_KEY " RETURNING name",
    [CLOCK_READ] = "SELECT * FROM clock",
    [CLOCK_SAVE] = "UPDATE clock SET clock_ms = :clock_ms, boot = :boot, uptime_ms = :uptime_ms",
};

struct store {
    pthread_mutex_t lock;
    sqlite3 *database;
    sqlite3_stmt *prepared[QUERY_COUNT];
    int64_t clock_offset_ms; /* From the monotonic clock. */
    int64_t clock_saved_ms;
};

static int store_failure(store *store, cubby_error *error) {
    int code = sqlite3_extended_errcode(store->database);
    if (code == SQLITE_CONSTRAINT_UNIQUE) {
        return cubby_fail(error, CUBBY_EXISTS, "a box of that name exists");
    }
    bool damaged = code == SQLITE_NOTADB || code == SQLITE_CORRUPT;
    return cubby_fail(error, CUBBY_SYSTEM, "cannot use " STATE_STORE " in the state folder: %s%s",
                      sqlite3_errmsg(store->database), damaged ? "; restore it from a backup" : "");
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

static int64_t clock_ms(const store *store) {
    return cubby_now_ms() + store->clock_offset_ms;
}

/* {boot, uptime_ms} of this machine. */
static cubby_value *uptime_read(void) {
    char boot[64];
    kernel_file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    struct sysinfo machine = {0};
    sysinfo(&machine);
    return CUBBY_OBJECT_OF({"boot", cubby_string(boot)},
                           {"uptime_ms", cubby_int((int64_t)machine.uptime * 1000)});
}

void store_clock_save(store *store) {
    if (clock_ms(store) - store->clock_saved_ms >= CLOCK_SAVE_MS) {
        store->clock_saved_ms = clock_ms(store);
        cubby_value *reading = uptime_read();
        cubby_object_set_take(reading, "clock_ms", cubby_int(store->clock_saved_ms));
        run_take(store, CLOCK_SAVE, reading, NULL, NULL);
    }
}

/* Adds the time that the machine is known to have been up since the clock was saved. */
static int clock_start(store *store, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL, *now = uptime_read();
    CUBBY_TRY(run_take(store, CLOCK_READ, cubby_object(), &rows, error));
    const cubby_value *then = cubby_at(rows, 0);
    int64_t saved_ms = cubby_get_int(then, "clock_ms", 0);
    int64_t uptime_ms = cubby_get_int(now, "uptime_ms", 0);
    bool same_boot = cubby_value_equals(cubby_get(then, "boot"), cubby_get(now, "boot"));
    /* Another boot may be another machine, which was up before the folder came to it. */
    int64_t since_ms = same_boot ? cubby_get_int(then, "uptime_ms", uptime_ms) : uptime_ms;
    store->clock_offset_ms = saved_ms + MAX(uptime_ms - since_ms, 0) - cubby_now_ms();
    store->clock_saved_ms = same_boot ? saved_ms : -CLOCK_SAVE_MS;
    store_clock_save(store);
    return 0;
}

static int store_connect(store *store, int state_fd, const char *state_dir, cubby_error *error) {
    /* Specs may hold secrets. SQLite gives its other files this one's mode. */
    int file = openat(state_fd, STATE_STORE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) {
        return cubby_fail_errno(error, "cannot open %s/" STATE_STORE, state_dir);
    }
    close(file);
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/" STATE_STORE, state_dir);
    return sqlite_file_open(cubby_as_text(path).data, BUSY_TIMEOUT_MS, &store->database) ==
                   SQLITE_OK
               ? 0
               : store_failure(store, error);
}

static int store_prepare(store *store, int state_fd, const char *state_dir, cubby_error *error) {
    CUBBY_TRY(store_connect(store, state_fd, state_dir, error));
    int64_t version;
    CUBBY_TRY(number_read(store, VERSION, &version, error));
    if (version < 0 || version > FORMAT_VERSION) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s/" STATE_STORE " has format %lld, and this Cubby knows only up to "
                          "%lld; upgrade Cubby, or use another --state",
                          state_dir, (long long)version, (long long)FORMAT_VERSION);
    }
    CUBBY_TRY(execute(store,
                      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                      "PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 8000000",
                      error));
    /* With its two other files left in place, it opens on a disk that has no inode to spare. */
    sqlite3_file_control(store->database, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    CUBBY_TRY(execute(store, "BEGIN", error));
    for (; version < FORMAT_VERSION; version++) {
        CUBBY_TRY(execute(store, migrations[version], error));
    }
    CUBBY_TRY(clock_start(store, error));
    run_take(store, RECOVER,
             CUBBY_OBJECT_OF({"now", cubby_int(cubby_epoch_ms())},
                             {"clock_ms", cubby_int(clock_ms(store))}),
             NULL, NULL);
    int code = execute(store, "COMMIT", error);
    if (code < 0) {
        /* All but a migration can wait for a start on a disk that has room. */
        execute(store, "ROLLBACK", NULL);
        CUBBY_TRY(number_read(store, VERSION, &version, NULL));
    }
    return version == FORMAT_VERSION ? 0 : code;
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
    cubby_object_set_take(row, "clock_ms", cubby_int(clock_ms(store)));
    return run_take(store, SAVE, row, NULL, error);
}

int store_delete(store *store, const char *id, cubby_error *error) {
    return run_take(store, DELETE, CUBBY_OBJECT_OF({"id", cubby_string(id)}), NULL, error);
}

static cubby_value *key_value(const box_key *key) {
    return CUBBY_OBJECT_OF({"door", cubby_string(key->door)}, {"tenant", cubby_string(key->tenant)},
                           {"name", cubby_string(key->name)});
}

int store_select(store *store, const box_key *key, cubby_value **records, cubby_error *error) {
    return run_take(store, key->door && key->tenant && key->name ? BY_KEY : MATCHING,
                    key_value(key), records, error);
}

int store_select_id(store *store, const char *id, cubby_value **records, cubby_error *error) {
    return run_take(store, BY_ID, CUBBY_OBJECT_OF({"id", cubby_string(id)}), records, error);
}

int store_select_ephemeral(store *store, cubby_value **records, cubby_error *error) {
    return run_take(store, EPHEMERAL, cubby_object(), records, error);
}

int store_select_expiring(store *store, int64_t usual_retention_ms, bool sparing,
                          cubby_value **records, cubby_error *error) {
    return run_take(store, EXPIRING,
                    CUBBY_OBJECT_OF({"usual", cubby_int(usual_retention_ms)},
                                    {"sparing", cubby_int(sparing)},
                                    {"clock_ms", cubby_int(clock_ms(store))}),
                    records, error);
}

int store_keep(store *store, const cubby_value *record, cubby_error *error) {
    return run_take(store, KEEP, cubby_value_ref(record), NULL, error);
}

void store_expiry_add(store *store, const cubby_value *identity) {
    run_take(store, EXPIRY_ADD, cubby_value_ref(identity), NULL, NULL);
    run_take(store, EXPIRY_TRIM, cubby_object(), NULL, NULL);
}

bool store_expiry_take(store *store, const box_key *key) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    run_take(store, EXPIRY_TAKE, key_value(key), &rows, NULL);
    return cubby_count(rows) > 0;
}

int store_count(store *store, bool only_with_files, int64_t *count, cubby_error *error) {
    return number_read(store, only_with_files ? COUNT_WITH_FILES : COUNT, count, error);
}
