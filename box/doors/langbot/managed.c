/* The table of managed processes. Each has a thread that keeps the end of its stderr, and holds
 * its lease open while it runs. */
#include "box/doors/langbot/managed.h"

#include "box/service/door.h"

#include <signal.h>
#include <string.h>

enum {
    START_TIMEOUT_MS = 25000, /* LangBot gives up after 30 s, and nothing may start after that. */
    PREVIEW_CHARS = 4000,
    PREVIEW_BYTES = 4 * PREVIEW_CHARS,
    READ_BYTES = 64 << 10,
    STOP_GRACE_MS = 5000,
};

struct managed {
    managed_table *table;
    cubby_value *spec;
    const char *id;
    uint64_t lease_serial;
    tenant tenant;
    char session_id[WIRE_ID_SIZE];
    int64_t started_at_ms;
    managed_stdio stdio;
    pthread_t keeper;
    lease *owner; /* The keeper's. */

    /* Under the table's lock. */
    TAILQ_ENTRY(managed) link;
    size_t holders; /* The table is one, while it is listed. */
    bool listed, attached;
    cubby_buffer preview;
    uint64_t errors_offset;
};

struct managed_table {
    pthread_mutex_t mutex;
    pthread_cond_t detached;
    TAILQ_HEAD(, managed) list; /* Oldest first. */
    int64_t starting, max_running, max_ended;
};

managed_table *managed_table_new(void) {
    managed_table *table = malloc(sizeof *table);
    if (table) {
        *table = (managed_table){.max_running = MANAGED_DEFAULT_RUNNING,
                                 .max_ended = MANAGED_DEFAULT_ENDED};
        pthread_mutex_init(&table->mutex, NULL);
        pthread_cond_init(&table->detached, NULL);
        TAILQ_INIT(&table->list);
    }
    return table;
}

void managed_set_limits(managed_table *table, int64_t max_running, int64_t max_ended) {
    CUBBY_LOCK(&table->mutex);
    table->max_running = max_running;
    table->max_ended = max_ended;
}

static bool is_running(const managed *one) {
    return process_inspect(one->stdio.process).end == PROCESS_RUNNING;
}

static void managed_free(managed *one) {
    process_clear(&one->stdio.process);
    cubby_buffer_clear(&one->stdio.unsent);
    cubby_buffer_clear(&one->preview);
    cubby_value_free(one->spec);
    free(one);
}

void managed_clear(managed **held) {
    managed *one = CUBBY_MOVE(*held);
    if (!one) {
        return;
    }
    pthread_mutex_lock(&one->table->mutex);
    bool last = --one->holders == 0;
    pthread_mutex_unlock(&one->table->mutex);
    if (last) {
        pthread_join(one->keeper, NULL);
        managed_free(one);
    }
}

static void ask_to_stop(const managed *one) {
    process_close_stdin(one->stdio.process);
    process_signal(one->stdio.process, SIGTERM, &(cubby_error){0});
}

/* Ends it when the grace does, and takes it off the list. */
static void retire(managed *one, cubby_wait grace) {
    process_wait(one->stdio.process, grace, &(cubby_error){0});
    process_kill(one->stdio.process);
    AUTO_MANAGED managed *tables_hold = NULL;
    CUBBY_LOCK(&one->table->mutex);
    if (one->listed) {
        TAILQ_REMOVE(&one->table->list, one, link);
        one->listed = false;
        tables_hold = one;
    }
}

void managed_stop(managed *one) {
    ask_to_stop(one);
    retire(one, cubby_wait_for(STOP_GRACE_MS));
}

void managed_table_free(managed_table *table) {
    if (!table) {
        return;
    }
    managed *one;
    TAILQ_FOREACH(one, &table->list, link) {
        ask_to_stop(one);
    }
    cubby_wait grace = cubby_wait_for(STOP_GRACE_MS / 2);
    while ((one = TAILQ_FIRST(&table->list))) {
        retire(one, grace);
    }
    pthread_cond_destroy(&table->detached);
    pthread_mutex_destroy(&table->mutex);
    free(table);
}

/* Reading under the lock lets a description that follows the process's end catch up itself. */
static bool read_errors(managed *one) {
    uint64_t *offset = &one->errors_offset;
    uint64_t before = *offset;
    process_read(one->stdio.process, PROCESS_STDERR, offset, READ_BYTES, &one->preview);
    process_acknowledge(one->stdio.process, PROCESS_STDERR, *offset);
    if (one->preview.size > PREVIEW_BYTES) {
        cubby_buffer_consume(&one->preview, one->preview.size - PREVIEW_BYTES);
    }
    return *offset > before;
}

static void *keep(void *user) {
    managed *one = user;
    for (bool more = true; more;) {
        bool running = is_running(one);
        pthread_mutex_lock(&one->table->mutex);
        more = read_errors(one) || running;
        uint64_t offsets[] = {UINT64_MAX, one->errors_offset};
        pthread_mutex_unlock(&one->table->mutex);
        process_poll(one->stdio.process, offsets, cubby_wait_forever(), &(cubby_error){0});
    }
    lease_clear(&one->owner);
    return NULL;
}

static int64_t count_running(const managed_table *table, const tenant *caller) {
    int64_t count = 0;
    const managed *one;
    TAILQ_FOREACH(one, &table->list, link) {
        count += (!caller || strcmp(one->tenant.name, caller->name) == 0) && is_running(one);
    }
    return count;
}

int64_t managed_count_running(managed_table *table, const tenant *caller) {
    CUBBY_LOCK(&table->mutex);
    return count_running(table, caller);
}

/* Holds one that must go: an older one with the id of `newest`, or the oldest of too many ended. */
static managed *next_to_retire(const managed *newest) {
    managed_table *table = newest->table;
    CUBBY_LOCK(&table->mutex);
    managed *one, *oldest_ended = NULL, *chosen = NULL;
    int64_t ended = 0;
    TAILQ_FOREACH(one, &table->list, link) {
        if (one == newest) {
            break;
        }
        if (one->lease_serial == newest->lease_serial && strcmp(one->id, newest->id) == 0) {
            chosen = one;
        }
        if (!is_running(one) && ended++ == 0) {
            oldest_ended = one;
        }
    }
    chosen = chosen ? chosen : ended > table->max_ended ? oldest_ended : NULL;
    if (chosen) {
        chosen->holders++;
    }
    return chosen;
}

static void make_way_for(const managed *newest) {
    for (managed *old; (old = next_to_retire(newest)); managed_clear(&old)) {
        managed_stop(old);
    }
}

static int reserve_place(managed_table *table, cubby_error *error) {
    CUBBY_LOCK(&table->mutex);
    if (count_running(table, NULL) + table->starting >= table->max_running) {
        return cubby_fail(error, CUBBY_BUSY,
                          "Box managed process capacity reached (%lld); LangBot's "
                          "box.limits.max_managed_processes sets it",
                          (long long)table->max_running);
    }
    table->starting++;
    return 0;
}

static int launch(managed *one, lease *owner, cubby_wait wait, cubby_error *error) {
    const cubby_value *arguments = cubby_get(one->spec, "args");
    CUBBY_AUTO_FREE const char **argv = calloc(cubby_count(arguments) + 2, sizeof *argv);
    if (!argv) {
        return cubby_fail_memory(error);
    }
    argv[0] = cubby_get_string(one->spec, "command", "");
    for (size_t i = 0; i < cubby_count(arguments); i++) {
        argv[i + 1] = cubby_as_string(cubby_at(arguments, i), "");
    }
    /* An MCP server's arguments often hold its key, so the audit log gets none. */
    CUBBY_AUTO_VALUE cubby_value *label =
        cubby_string_printf("%s (managed process %s)", argv[0], one->id);
    process_spec spec = {.argv = argv,
                         .workdir = cubby_get_string(one->spec, "cwd", NULL),
                         .env = cubby_get(one->spec, "env"),
                         .open_stdin = true,
                         .lossless = true,
                         .label = cubby_as_text(label).data};
    wait = cubby_wait_within(wait, START_TIMEOUT_MS);
    CUBBY_TRY(
        command_start(owner, spec, owner->first_mounts, NULL, wait, &one->stdio.process, error));
    one->owner = lease_hold(owner);
    if (pthread_create(&one->keeper, NULL, keep, one) != 0) {
        process_kill(one->stdio.process);
        lease_clear(&one->owner);
        return cubby_fail(error, CUBBY_BUSY, "the service cannot start another thread");
    }
    return 0;
}

static int launch_and_list(managed *one, lease *owner, cubby_wait wait, cubby_error *error) {
    managed_table *table = one->table;
    CUBBY_TRY(reserve_place(table, error));
    int result = launch(one, owner, wait, error);
    CUBBY_LOCK(&table->mutex);
    table->starting--;
    if (result == 0) {
        TAILQ_INSERT_TAIL(&table->list, one, link);
        one->listed = true;
        one->holders = 2;
    }
    return result;
}

int managed_start(managed_table *table, lease *owner, const cubby_value *spec, cubby_wait wait,
                  managed **held, cubby_error *error) {
    managed *one = malloc(sizeof *one);
    if (!one) {
        return cubby_fail_memory(error);
    }
    *one = (managed){.table = table,
                     .spec = cubby_value_ref(spec),
                     .id = cubby_get_string(spec, "process_id", ""),
                     .lease_serial = owner->serial,
                     .tenant = owner->tenant,
                     .stdio.unsent = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES),
                     .preview = cubby_buffer_init(PREVIEW_BYTES + READ_BYTES)};
    memcpy(one->session_id, owner->id, sizeof one->session_id);
    make_way_for(one);
    one->started_at_ms = cubby_epoch_ms();
    if (launch_and_list(one, owner, wait, error) < 0) {
        managed_free(one);
        return error->code;
    }
    make_way_for(one); /* Another call may have started the same id meanwhile. */
    *held = one;
    return 0;
}

int managed_find(managed_table *table, const lease *owner, const char *id, managed **held,
                 cubby_error *error) {
    CUBBY_LOCK(&table->mutex);
    managed *one;
    TAILQ_FOREACH(one, &table->list, link) {
        if (one->lease_serial == owner->serial && strcmp(one->id, id) == 0) {
            one->holders++;
            *held = one;
            return 0;
        }
    }
    return cubby_fail(error, CUBBY_NOT_FOUND,
                      "BoxManagedProcessNotFoundError: session %s has no managed process with "
                      "process_id=%s",
                      owner->id, id);
}

static cubby_value *preview_of(managed *one, const process_status *status) {
    while (one->errors_offset < status->written[PROCESS_STDERR] && read_errors(one)) {
    }
    cubby_text text = cubby_text_trim(cubby_buffer_text(&one->preview));
    size_t chars = cubby_text_count_chars(text);
    size_t dropped =
        chars > PREVIEW_CHARS ? cubby_text_head_chars(text, chars - PREVIEW_CHARS).size : 0;
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(2 * PREVIEW_BYTES);
    cubby_buffer_append(&out, text.data + dropped, text.size - dropped);
    if (status->notice[0]) {
        cubby_buffer_printf(&out, "%scubby: %s", out.size > 0 ? "\n" : "", status->notice);
    }
    return cubby_string_take(&out);
}

static cubby_value *describe(managed *one) {
    process_status status = process_inspect(one->stdio.process);
    bool running = status.end == PROCESS_RUNNING;
    cubby_value *names = cubby_array();
    const cubby_value *variables = cubby_get(one->spec, "env");
    for (size_t i = 0; i < cubby_count(variables); i++) {
        const char *name = cubby_key_at(variables, i).data;
        size_t place = cubby_count(names);
        while (place > 0 && strcmp(cubby_as_text(cubby_at(names, place - 1)).data, name) > 0) {
            place--;
        }
        cubby_array_insert_take(names, place, cubby_string(name));
    }
    cubby_value *info = CUBBY_OBJECT_OF(
        {"session_id", cubby_string(one->session_id)},
        {"status", cubby_string(running ? "running" : "exited")}, {"env_keys", names},
        {"attached", cubby_bool(one->attached)}, {"started_at", door_time(one->started_at_ms)},
        {"exited_at", running ? cubby_null() : door_time(one->started_at_ms + status.duration_ms)},
        {"exit_code", running ? cubby_null() : cubby_int(status.exit_code)},
        {"stderr_preview", preview_of(one, &status)});
    cubby_object_merge(info, one->spec);
    cubby_object_remove(info, "env");
    return info;
}

cubby_value *managed_describe(managed *one) {
    CUBBY_LOCK(&one->table->mutex);
    return describe(one);
}

cubby_value *managed_list(managed_table *table, const lease *owner) {
    cubby_value *listed = cubby_object();
    CUBBY_LOCK(&table->mutex);
    managed *one;
    TAILQ_FOREACH(one, &table->list, link) {
        if (one->lease_serial == owner->serial) {
            cubby_object_set_take(listed, one->id, describe(one));
        }
    }
    return listed;
}

int managed_attach(managed *one, cubby_wait wait, managed_stdio **stdio, cubby_error *error) {
    managed_table *table = one->table;
    CUBBY_LOCK(&table->mutex);
    while (one->attached &&
           cubby_wait_cond(wait, &table->detached, &table->mutex, "a client", NULL) == 0) {
    }
    if (one->attached || !is_running(one)) {
        return cubby_fail(error, CUBBY_EXISTS,
                          "BoxManagedProcessConflictError: managed process %s in session %s %s",
                          one->id, one->session_id,
                          one->attached ? "has another client" : "is not running");
    }
    one->attached = true;
    *stdio = &one->stdio;
    return 0;
}

void managed_detach(managed *one) {
    CUBBY_LOCK(&one->table->mutex);
    one->attached = false;
    pthread_cond_broadcast(&one->table->detached);
}
