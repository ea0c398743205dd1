/* The table of named processes. An id is entered before its process starts, so a repeated start
 * finds it however early it comes. */
#include "box/api/process_table.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

#define MAX_ENTRIES 1024
#define MAX_ID_BYTES 64
#define START_TIMEOUT_MS 60000

struct process_entry {
    process_table *table;
    char key[128 + MAX_ID_BYTES];

    /* Under the table's mutex. */
    LIST_ENTRY(process_entry) next;
    process *process; /* NULL while it starts. */
    bool listed;
    int users;
    int64_t used_ms;
    bool writing;

    int64_t written; /* The writer's own. */
};

struct process_table {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    LIST_HEAD(, process_entry) entries;
    size_t count;
};

process_table *process_table_new(void) {
    process_table *table = calloc(1, sizeof *table);
    if (table) {
        pthread_mutex_init(&table->mutex, NULL);
        pthread_cond_init(&table->changed, NULL);
    }
    return table;
}

void process_table_free(process_table *table) {
    if (table) {
        process_table_sweep(table, CUBBY_NEVER);
        pthread_cond_destroy(&table->changed);
        pthread_mutex_destroy(&table->mutex);
        free(table);
    }
}

void process_entry_clear(process_entry **entry) {
    process_entry *held = CUBBY_MOVE(*entry);
    if (!held) {
        return;
    }
    {
        CUBBY_LOCK(&held->table->mutex);
        held->used_ms = cubby_now_ms();
        if (--held->users > 0 || held->listed) {
            return;
        }
    }
    process_clear(&held->process);
    free(held);
}

void process_entry_forget(process_entry *entry) {
    process_table *table = entry->table;
    {
        CUBBY_LOCK(&table->mutex);
        if (entry->listed) {
            LIST_REMOVE(entry, next);
            entry->listed = false;
            table->count--;
            pthread_cond_broadcast(&table->changed);
        }
    }
    /* What a finished command left in the background is meant to stay. */
    if (entry->process && process_inspect(entry->process).end == PROCESS_RUNNING) {
        process_kill(entry->process);
    }
}

static process_entry *take_unused(process_table *table, int64_t before_ms) {
    CUBBY_LOCK(&table->mutex);
    process_entry *entry;
    LIST_FOREACH(entry, &table->entries, next) {
        if (entry->users == 0 && entry->used_ms < before_ms) {
            entry->users++;
            break;
        }
    }
    return entry;
}

void process_table_sweep(process_table *table, int64_t before_ms) {
    for (process_entry *entry; (entry = take_unused(table, before_ms));) {
        process_entry_forget(entry);
        process_entry_clear(&entry);
    }
}

bool process_table_active(process_table *table, int64_t since_ms) {
    CUBBY_LOCK(&table->mutex);
    process_entry *entry;
    LIST_FOREACH(entry, &table->entries, next) {
        if (!entry->process || entry->used_ms >= since_ms ||
            process_inspect(entry->process).end == PROCESS_RUNNING) {
            return true;
        }
    }
    return false;
}

static int make_key(process_entry *entry, const box *box, const char *id, cubby_error *error) {
    if (strlen(id) > MAX_ID_BYTES) {
        return cubby_fail(error, CUBBY_INVALID, "an id has at most %d bytes", MAX_ID_BYTES);
    }
    (void)snprintf(entry->key, sizeof entry->key, "%s/%s", box_id(box), id);
    return 0;
}

/* With the mutex held. Waits out a start in progress, and gives NULL for an unknown key. */
static int look_up(process_table *table, const char *key, cubby_wait wait, process_entry **found,
                   cubby_error *error) {
    for (;;) {
        process_entry *entry;
        LIST_FOREACH(entry, &table->entries, next) {
            if (strcmp(entry->key, key) == 0) {
                break;
            }
        }
        if (!entry || entry->process) {
            *found = entry;
            return 0;
        }
        CUBBY_TRY(
            cubby_wait_cond(wait, &table->changed, &table->mutex, "a process's start", error));
    }
}

/* Gives 1 if the entry went in, and 0 if its key was known. */
static int enter(process_entry *entry, cubby_wait wait, cubby_error *error) {
    process_table *table = entry->table;
    CUBBY_LOCK(&table->mutex);
    process_entry *known = NULL;
    CUBBY_TRY(look_up(table, entry->key, wait, &known, error));
    if (known) {
        known->used_ms = cubby_now_ms();
        return 0;
    }
    if (table->count >= MAX_ENTRIES) {
        return cubby_fail(error, CUBBY_BUSY, "the limit of %d named processes has been reached",
                          MAX_ENTRIES);
    }
    LIST_INSERT_HEAD(&table->entries, entry, next);
    entry->listed = true;
    table->count++;
    return 1;
}

int process_table_start(process_table *table, box *box, const char *id, const process_spec *spec,
                        cubby_wait wait, cubby_error *error) {
    AUTO_PROCESS_ENTRY process_entry *entry = calloc(1, sizeof *entry);
    if (!entry) {
        return cubby_fail_memory(error);
    }
    *entry = (process_entry){.table = table, .users = 1};
    CUBBY_TRY(make_key(entry, box, id, error));
    int entered = enter(entry, wait, error);
    if (entered <= 0) {
        return entered;
    }
    /* A start that a lost connection cut short might have run the command, and left no record. */
    process *started = NULL;
    int result = process_start(box, spec, cubby_wait_for(START_TIMEOUT_MS), &started, error);
    if (result < 0) {
        process_entry_forget(entry);
        return result;
    }
    CUBBY_LOCK(&table->mutex);
    entry->process = started;
    pthread_cond_broadcast(&table->changed);
    return 1;
}

int process_table_find(process_table *table, box *box, const char *id, cubby_wait wait,
                       process_entry **found, cubby_error *error) {
    process_entry wanted;
    CUBBY_TRY(make_key(&wanted, box, id, error));
    CUBBY_LOCK(&table->mutex);
    CUBBY_TRY(look_up(table, wanted.key, wait, found, error));
    if (!*found) {
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "the process is not known: the service has restarted, or nobody asked "
                          "after it for too long");
    }
    (*found)->users++;
    return 0;
}

process *process_entry_process(const process_entry *entry) {
    return entry->process;
}

/* A pipe takes PIPE_BUF bytes whole or not at all, so the count is right however the wait ends. */
static int write_unwritten(process_entry *entry, int64_t offset, cubby_text bytes, cubby_wait wait,
                           cubby_error *error) {
    if (offset > entry->written) {
        return cubby_fail(error, CUBBY_INVALID, "the input has only reached offset %lld",
                          (long long)entry->written);
    }
    for (size_t at; (at = (size_t)(entry->written - offset)) < bytes.size;) {
        size_t size = bytes.size - at < PIPE_BUF ? bytes.size - at : PIPE_BUF;
        CUBBY_TRY(process_write(entry->process, (cubby_text){bytes.data + at, size}, wait, error));
        entry->written += (int64_t)size;
    }
    return 0;
}

int process_entry_write(process_entry *entry, int64_t offset, cubby_text bytes, cubby_wait wait,
                        cubby_error *error) {
    process_table *table = entry->table;
    {
        CUBBY_LOCK(&table->mutex);
        while (entry->writing) {
            CUBBY_TRY(
                cubby_wait_cond(wait, &table->changed, &table->mutex, "an earlier write", error));
        }
        entry->writing = true;
    }
    int result = write_unwritten(entry, offset, bytes, wait, error);
    CUBBY_LOCK(&table->mutex);
    entry->writing = false;
    pthread_cond_broadcast(&table->changed);
    return result;
}
