/* The tables of boxes.db, and the statements on them. */
#include "box/engine/store.h"

#include "box/engine/state.h"
#include "box/init/census.h"
#include "sdk/core/msgpack.h"

#include <cubby/wait.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

#define MAX_SPEC_BYTES ((size_t)1 << 20)
#define CLOCK_SAVE_MS ((int64_t)3600 * 1000)
#define MAX_REMEMBERED_EXPIRIES "100000"

#define RECORD                                                                             \
    "id, door, tenant, name, spec, created_at_ms, used_at_ms, stopped_at_ms, size_bytes, " \
    "last_error, starts, entries, ceiling_bytes, ceiling_entries, news, cpu_ms"
#define SELECT "SELECT " RECORD " FROM boxes "
#define WHERE_KEY "WHERE door = :door AND tenant = :tenant AND name = :name"

static const char *const steps[] = {
    "CREATE TABLE boxes (id TEXT PRIMARY KEY, door TEXT NOT NULL, tenant TEXT NOT NULL,"
    " name TEXT NOT NULL, spec BLOB NOT NULL, created_at_ms INT, used_at_ms INT,"
    " stopped_at_ms INT, size_bytes INT, last_error TEXT, starts INT, retention_ms INT,"
    " ephemeral INT, UNIQUE (door, tenant, name)) WITHOUT ROWID",

    "ALTER TABLE boxes ADD entries INT;"
    "ALTER TABLE boxes ADD ceiling_bytes INT;"
    "ALTER TABLE boxes ADD ceiling_entries INT;"
    "ALTER TABLE boxes ADD news TEXT;"
    "ALTER TABLE boxes ADD stopped_clock_ms INT DEFAULT 0;"
    "ALTER TABLE boxes ADD kept INT DEFAULT 0;"
    "CREATE TABLE expired (door TEXT, tenant TEXT, name TEXT, UNIQUE (door, tenant, name));"
    "CREATE TABLE clock (clock_ms INT, boot TEXT, uptime_ms INT);"
    "INSERT INTO clock VALUES (0, NULL, NULL)",

    "ALTER TABLE boxes ADD cpu_ms INT",
};

static const database_options options = {
    .name = STATE_STORE " in the state folder",
    .busy_timeout_ms = 5000, /* A backup may be reading. */
    .steps = steps,
    .step_count = CUBBY_COUNT(steps),
    .pragmas = "PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 8000000",
};

struct store {
    database *database;
    int64_t clock_offset_ms; /* From the monotonic clock. */
    int64_t clock_saved_ms;
    pthread_mutex_t lock;
    cubby_value *whole_specs; /* {id: spec}, of those that are stored without their secrets. */
};

/* Another module's `had_` object may be a copy of the variables. */
static cubby_value *without_secrets(const cubby_value *spec) {
    cubby_value *rest = cubby_value_copy(spec);
    cubby_object_remove(rest, "env");
    cubby_object_remove(rest, "network");
    for (size_t i = 0; i < cubby_count(spec); i++) {
        if (cubby_text_starts_with(cubby_key_at(spec, i), "had_") &&
            cubby_value_is(cubby_at(spec, i), CUBBY_OBJECT)) {
            cubby_object_remove(rest, cubby_key_at(spec, i).data);
        }
    }
    return rest;
}

/* A NULL `spec` removes it. */
static void whole_spec_set(store *store, const char *id, const cubby_value *spec) {
    CUBBY_LOCK(&store->lock);
    if (spec) {
        cubby_object_set_take(store->whole_specs, id, cubby_value_ref(spec));
    } else {
        cubby_object_remove(store->whole_specs, id);
    }
}

static cubby_value *spec_of_row(store *store, const cubby_value *row) {
    cubby_value *spec = NULL;
    if (value_from_msgpack(cubby_get_text(row, "spec"), &spec, NULL) < 0) {
        return cubby_object();
    }
    CUBBY_LOCK(&store->lock);
    const cubby_value *whole = cubby_get(store->whole_specs, cubby_get_string(row, "id", ""));
    if (whole) {
        cubby_value_free(spec);
        return cubby_value_ref(whole);
    }
    return spec;
}

/* Gives each row's spec decoded. To a client, a full or locked store is a fault of the service, and
 * no limit of its own. */
static int run_as_take(store *store, database_sync sync, const char *sql, cubby_value *parameters,
                       cubby_value **rows, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *found = NULL, *decoded = cubby_array();
    cubby_error cause;
    int code = (sync == DATABASE_SYNCED ? database_run_take : database_run_unsynced_take)(
        store->database, sql, parameters, &found, &cause);
    if (code == CUBBY_EXISTS) {
        return cubby_fail(error, code, "a box of that name exists");
    }
    if (code < 0) {
        return cubby_fail(error, code == CUBBY_NO_MEMORY ? code : CUBBY_SYSTEM, "%s",
                          cause.message);
    }
    for (size_t i = 0; i < cubby_count(found); i++) {
        cubby_value *row = cubby_value_copy(cubby_at(found, i));
        if (cubby_get(row, "spec")) {
            cubby_object_set_take(row, "spec", spec_of_row(store, row));
        }
        cubby_array_push_take(decoded, row);
    }
    if (cubby_value_failed(decoded)) {
        return cubby_fail_memory(error);
    }
    if (rows) {
        *rows = CUBBY_MOVE(decoded);
    }
    return 0;
}

static int run_take(store *store, const char *sql, cubby_value *parameters, cubby_value **rows,
                    cubby_error *error) {
    return run_as_take(store, DATABASE_SYNCED, sql, parameters, rows, error);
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
        run_take(store,
                 "UPDATE clock SET clock_ms = :clock_ms, boot = :boot, uptime_ms = :uptime_ms",
                 reading, NULL, NULL);
    }
}

/* Adds the time that the machine is known to have been up since the clock was saved. */
static int clock_start(store *store, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL, *now = uptime_read();
    CUBBY_TRY(run_take(store, "SELECT * FROM clock", NULL, &rows, error));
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

static int store_prepare(store *store, const char *state_dir, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/" STATE_STORE, state_dir);
    CUBBY_TRY(database_open_file(cubby_as_text(path).data, &options, &store->database, error));
    AUTO_TRANSACTION database *transaction = NULL;
    /* These changes can wait for a start on a disk that has room. */
    database_begin(store->database, DATABASE_UNSYNCED, &transaction, NULL);
    CUBBY_TRY(clock_start(store, error));
    run_take(store,
             "UPDATE boxes SET stopped_at_ms = ?, stopped_clock_ms = ? WHERE stopped_at_ms = 0",
             CUBBY_ARRAY_OF(cubby_int(cubby_epoch_ms()), cubby_int(clock_ms(store))), NULL, NULL);
    if (transaction) {
        database_commit(&transaction, NULL);
    }
    return 0;
}

int store_open(const char *state_dir, store **opened, cubby_error *error) {
    store *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (store){.lock = PTHREAD_MUTEX_INITIALIZER, .whole_specs = cubby_object()};
    int code = store_prepare(made, state_dir, error);
    if (code < 0) {
        store_close(made);
        return code;
    }
    *opened = made;
    return 0;
}

void store_close(store *store) {
    if (store) {
        database_close(store->database);
        cubby_value_free(store->whole_specs);
        free(store);
    }
}

static int row_save(store *store, const cubby_value *record, const cubby_value *spec,
                    database_sync sync, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer packed = cubby_buffer_init(MAX_SPEC_BYTES);
    int code = value_to_msgpack(&packed, spec, error);
    CUBBY_TRY(cubby_buffer_check(&packed, "a box's settings", error));
    CUBBY_TRY(code);
    cubby_value *row = cubby_value_copy(record);
    cubby_object_set_take(row, "spec", cubby_bytes_take(&packed));
    cubby_object_set_take(row, "retention_ms", cubby_value_ref(cubby_get(spec, "retention_ms")));
    cubby_object_set_take(row, "ephemeral", cubby_int(cubby_get_bool(spec, "ephemeral", false)));
    cubby_object_set_take(row, "clock_ms", cubby_int(clock_ms(store)));
    return run_as_take(
        store, sync,
        "INSERT INTO boxes (" RECORD ", retention_ms, ephemeral, stopped_clock_ms)"
        " VALUES (:id, :door, :tenant, :name, :spec, :created_at_ms, :used_at_ms,"
        " :stopped_at_ms, :size_bytes, :last_error, :starts, :entries, :ceiling_bytes,"
        " :ceiling_entries, :news, :cpu_ms, :retention_ms, :ephemeral, :clock_ms)"
        " ON CONFLICT (id) DO UPDATE SET name = :name, spec = :spec,"
        " used_at_ms = :used_at_ms, stopped_at_ms = :stopped_at_ms, size_bytes = :size_bytes,"
        " last_error = :last_error, starts = :starts, entries = :entries,"
        " ceiling_bytes = :ceiling_bytes, ceiling_entries = :ceiling_entries, news = :news,"
        " cpu_ms = :cpu_ms,"
        " retention_ms = :retention_ms, ephemeral = :ephemeral, kept = 0, stopped_clock_ms ="
        " iif(stopped_at_ms = :stopped_at_ms, stopped_clock_ms, :clock_ms)",
        row, NULL, error);
}

int store_save(store *store, const cubby_value *record, database_sync sync, cubby_error *error) {
    const cubby_value *spec = cubby_get(record, "spec");
    CUBBY_AUTO_VALUE cubby_value *rest =
        cubby_get_bool(spec, "holds_secrets", false) ? without_secrets(spec) : NULL;
    CUBBY_TRY(row_save(store, record, rest ?: spec, sync, error));
    whole_spec_set(store, cubby_get_string(record, "id", ""), rest ? spec : NULL);
    return 0;
}

int store_delete(store *store, const char *id, cubby_error *error) {
    CUBBY_TRY(run_take(store, "DELETE FROM boxes WHERE id = :id",
                       CUBBY_OBJECT_OF({"id", cubby_string(id)}), NULL, error));
    whole_spec_set(store, id, NULL);
    return 0;
}

static cubby_value *key_value(const box_key *key) {
    return CUBBY_OBJECT_OF({"door", cubby_string(key->door)}, {"tenant", cubby_string(key->tenant)},
                           {"name", cubby_string(key->name)});
}

int store_select(store *store, const box_key *key, cubby_value **records, cubby_error *error) {
    const char *sql = key->door && key->tenant && key->name ? SELECT WHERE_KEY
                                                            : SELECT
                          "WHERE door = ifnull(:door, door) AND tenant = ifnull(:tenant, tenant)"
                          " AND name = ifnull(:name, name) ORDER BY created_at_ms, name";
    return run_take(store, sql, key_value(key), records, error);
}

int store_select_id(store *store, const char *id, cubby_value **records, cubby_error *error) {
    return run_take(store, SELECT "WHERE id = :id", CUBBY_OBJECT_OF({"id", cubby_string(id)}),
                    records, error);
}

int store_select_ephemeral(store *store, cubby_value **records, cubby_error *error) {
    return run_take(store, SELECT "WHERE ephemeral", NULL, records, error);
}

int store_select_expiring(store *store, int64_t usual_retention_ms, bool sparing,
                          cubby_value **records, cubby_error *error) {
    return run_take(
        store,
        "SELECT id, spec, stopped_at_ms, stopped_clock_ms + ifnull(retention_ms, :usual)"
        " - :clock_ms AS left_ms FROM boxes WHERE stopped_at_ms > 0"
        " AND ifnull(retention_ms, iif(kept AND :sparing, 0, :usual)) > 0"
        " ORDER BY left_ms LIMIT 16",
        CUBBY_OBJECT_OF({"usual", cubby_int(usual_retention_ms)}, {"sparing", cubby_int(sparing)},
                        {"clock_ms", cubby_int(clock_ms(store))}),
        records, error);
}

int store_keep(store *store, const cubby_value *record, cubby_error *error) {
    return run_take(store,
                    "UPDATE boxes SET kept = 1 WHERE id = :id AND stopped_at_ms = :stopped_at_ms",
                    cubby_value_ref(record), NULL, error);
}

void store_expiry_add(store *store, const cubby_value *identity) {
    run_take(store, "REPLACE INTO expired VALUES (:door, :tenant, :name)",
             cubby_value_ref(identity), NULL, NULL);
    run_take(store,
             "DELETE FROM expired WHERE rowid <= last_insert_rowid() - " MAX_REMEMBERED_EXPIRIES,
             NULL, NULL, NULL);
}

bool store_expiry_take(store *store, const box_key *key) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    run_take(store, "DELETE FROM expired " WHERE_KEY " RETURNING name", key_value(key), &rows,
             NULL);
    return cubby_count(rows) > 0;
}

int store_erase(store *store, const char *door, const char *tenant, const cubby_value *names,
                cubby_error *error) {
    for (size_t i = 0; i < cubby_count(names); i++) {
        box_key key = {door, tenant, cubby_as_string(cubby_at(names, i), "")};
        CUBBY_TRY(run_take(store, "DELETE FROM expired " WHERE_KEY, key_value(&key), NULL, error));
    }
    return database_scrub(store->database, error);
}

int store_count(store *store, bool only_with_files, int64_t *count, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(run_take(store,
                       only_with_files
                           ? "SELECT count(*) FROM boxes WHERE size_bytes > 0 AND NOT ephemeral"
                           : "SELECT count(*) FROM boxes",
                       NULL, &rows, error));
    *count = cubby_as_int(cubby_at(cubby_at(rows, 0), 0), 0);
    return 0;
}
