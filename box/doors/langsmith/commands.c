/* The table of commands, and the thread that keeps their clocks. */
#include "box/doors/langsmith/commands.h"

#include "box/doors/langsmith/feeder.h"
#include "system/thread.h"

#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#define START_MS 60000
#define SWEEP_MS 500
#define RETURN_GRACE_MS 10000 /* A ring waits this long for a reader that was cut off. */
#define MAX_KEPT_COMMANDS 4096
#define MAX_KEPT_BYTES ((uint64_t)128 << 20)
#define MAX_EXPIRED_IDS 65536

/* A command only moves down this list. */
typedef enum stage {
    STAGE_STARTING,
    STAGE_RUNNING,
    STAGE_UNREAD, /* It has ended, and no reader has been told. */
    STAGE_READ,
    STAGE_EXPIRED, /* Only its id is left, so that it cannot run again. */
    STAGE_COUNT,
} stage;

struct remote_command {
    char *key; /* First, for the search tree. */
    TAILQ_ENTRY(remote_command) link;
    command_table *table;
    stage stage;
    transcript *output;
    feeder *feeder;
    int holds, readers;
    int64_t idle_ms, keep_ms;
    bool kill_on_disconnect, ring;
    int64_t alone_since_ms, ended_at_ms;
    uint64_t kept_bytes; /* Once it has ended. */
};

struct command_table {
    pthread_mutex_t lock; /* Taken before the engine's, and over all that a command has. */
    pthread_cond_t changed;
    void *tree;
    TAILQ_HEAD(, remote_command) stages[STAGE_COUNT];
    size_t counts[STAGE_COUNT];
    uint64_t kept_bytes;
    pthread_t sweeper;
    pthread_cond_t sweeper_woken;
    bool sweeping, sweeper_asleep, closing;
};

static int by_key(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void stage_join(remote_command *command, stage next) {
    command->stage = next;
    TAILQ_INSERT_TAIL(&command->table->stages[next], command, link);
    command->table->counts[next]++;
}

static void stage_leave(remote_command *command) {
    TAILQ_REMOVE(&command->table->stages[command->stage], command, link);
    command->table->counts[command->stage]--;
}

static void stage_set(remote_command *command, stage next) {
    stage_leave(command);
    stage_join(command, next);
}

static void output_drop(remote_command *command) {
    feeder_free(CUBBY_MOVE(command->feeder));
    if (command->output) {
        process_release(command->output->process);
        free(CUBBY_MOVE(command->output));
    }
    command->table->kept_bytes -= command->kept_bytes;
    command->kept_bytes = 0;
}

static void command_forget(remote_command *command) {
    output_drop(command);
    stage_leave(command);
    tdelete(command, &command->table->tree, by_key);
    free(command->key);
    free(command);
}

static void command_expire(remote_command *command) {
    command_table *table = command->table;
    if (table->counts[STAGE_EXPIRED] == MAX_EXPIRED_IDS) {
        command_forget(TAILQ_FIRST(&table->stages[STAGE_EXPIRED]));
    }
    output_drop(command);
    stage_set(command, STAGE_EXPIRED);
}

/* For a running command with no hold on it. */
static void end_notice(remote_command *command) {
    process_status status = process_inspect(command->output->process);
    if (status.end == PROCESS_RUNNING) {
        return;
    }
    feeder_free(CUBBY_MOVE(command->feeder));
    command->ended_at_ms = cubby_now_ms();
    for (process_stream i = 0; i < 2; i++) {
        command->kept_bytes += MIN(status.written[i], 2 * TRANSCRIPT_BYTES);
    }
    command->table->kept_bytes += command->kept_bytes;
    stage_set(command, STAGE_UNREAD);
}

static bool is_overfull(const command_table *table) {
    return table->kept_bytes > MAX_KEPT_BYTES ||
           table->counts[STAGE_UNREAD] + table->counts[STAGE_READ] > MAX_KEPT_COMMANDS;
}

/* Output that has been read goes before any that has not. */
static void room_make(command_table *table) {
    for (stage each = STAGE_READ; each >= STAGE_UNREAD; each--) {
        remote_command *command = TAILQ_FIRST(&table->stages[each]), *next;
        for (; command && is_overfull(table); command = next) {
            next = TAILQ_NEXT(command, link);
            if (command->holds == 0) {
                command_expire(command);
            }
        }
    }
}

static bool has_passed(int64_t since_ms, int64_t time_ms) {
    return time_ms >= 0 && cubby_now_ms() - since_ms >= time_ms;
}

static void command_tend(remote_command *command) {
    if (command->stage == STAGE_RUNNING && command->holds == 0) {
        end_notice(command);
    }
    if (command->stage != STAGE_RUNNING) {
        if (command->holds == 0 && has_passed(command->ended_at_ms, command->keep_ms)) {
            command_expire(command);
        }
    } else if (command->readers == 0) {
        process *process = command->output->process;
        if (has_passed(command->alone_since_ms, command->idle_ms)) {
            process_kill(process);
        } else if (command->ring && has_passed(command->alone_since_ms, RETURN_GRACE_MS)) {
            process_set_lossless(process, false);
        }
    }
}

static void *sweeper_run(void *argument) {
    command_table *table = argument;
    CUBBY_LOCK(&table->lock);
    while (!table->closing) {
        size_t alive = 0;
        for (stage each = STAGE_RUNNING; each <= STAGE_READ; each++) {
            remote_command *command = TAILQ_FIRST(&table->stages[each]), *next;
            for (; command; command = next) {
                next = TAILQ_NEXT(command, link);
                command_tend(command);
            }
            alive += table->counts[each];
        }
        room_make(table);
        table->sweeper_asleep = alive == 0;
        cubby_wait wait = alive ? cubby_wait_for(SWEEP_MS) : cubby_wait_forever();
        cubby_wait_cond(wait, &table->sweeper_woken, &table->lock, "", NULL);
    }
    return NULL;
}

command_table *command_table_new(void) {
    command_table *table = malloc(sizeof *table);
    if (table) {
        *table = (command_table){.lock = PTHREAD_MUTEX_INITIALIZER,
                                 .changed = PTHREAD_COND_INITIALIZER,
                                 .sweeper_woken = PTHREAD_COND_INITIALIZER};
        for (stage each = 0; each < STAGE_COUNT; each++) {
            TAILQ_INIT(&table->stages[each]);
        }
    }
    return table;
}

void command_table_free(command_table *table) {
    pthread_mutex_lock(&table->lock);
    table->closing = true;
    pthread_cond_signal(&table->sweeper_woken);
    pthread_mutex_unlock(&table->lock);
    if (table->sweeping) {
        pthread_join(table->sweeper, NULL);
    }
    for (stage each = 0; each < STAGE_COUNT; each++) {
        remote_command *command = TAILQ_FIRST(&table->stages[each]), *next;
        for (; command; command = next) {
            next = TAILQ_NEXT(command, link);
            command_forget(command);
        }
    }
    free(table);
}

cubby_value *command_table_counters(command_table *table) {
    CUBBY_LOCK(&table->lock);
    size_t kept = table->counts[STAGE_UNREAD] + table->counts[STAGE_READ];
    return CUBBY_OBJECT_OF({"commands_running", cubby_int((int64_t)table->counts[STAGE_RUNNING])},
                           {"commands_kept", cubby_int((int64_t)kept)},
                           {"output_kept_bytes", cubby_int((int64_t)table->kept_bytes)});
}

/* Waits out another thread's start of the same id. */
static remote_command *command_find(command_table *table, const char *key) {
    for (;;) {
        remote_command **slot = tfind(&key, &table->tree, by_key);
        if (!slot || (*slot)->stage != STAGE_STARTING) {
            return slot ? *slot : NULL;
        }
        pthread_cond_wait(&table->changed, &table->lock);
    }
}

static remote_command *command_add(command_table *table, const char *key,
                                   const command_plan *plan) {
    CUBBY_AUTO_FREE char *copy = strdup(key);
    CUBBY_AUTO_FREE remote_command *command = copy ? malloc(sizeof *command) : NULL;
    if (!command) {
        return NULL;
    }
    *command = (remote_command){.key = copy,
                                .table = table,
                                .idle_ms = plan->idle_ms,
                                .keep_ms = plan->keep_ms,
                                .kill_on_disconnect = plan->kill_on_disconnect,
                                .ring = plan->ring};
    if (!tsearch(command, &table->tree, by_key)) {
        return NULL;
    }
    copy = NULL;
    stage_join(command, STAGE_STARTING);
    return CUBBY_MOVE(command);
}

/* The client's leaving does not cut this short: it will send the same id again. */
static int process_launch(box *box, const command_plan *plan, transcript **output,
                          cubby_error *error) {
    process_spec spec = plan->process;
    spec.tail_bytes = TRANSCRIPT_BYTES;
    spec.lossless = true;
    CUBBY_AUTO_FREE transcript *made = transcript_new(NULL, spec.terminal);
    if (!made) {
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(process_start(box, &spec, cubby_wait_for(START_MS), &made->process, error));
    *output = CUBBY_MOVE(made);
    return 0;
}

/* Lets go of the table's lock meanwhile. NULL on failure. */
static remote_command *command_start(command_table *table, box *box, const char *key,
                                     const command_plan *plan, cubby_error *error) {
    table->sweeping =
        table->sweeping || thread_start(&table->sweeper, "cubby-commands", sweeper_run, table);
    remote_command *command = table->sweeping ? command_add(table, key, plan) : NULL;
    if (!command) {
        cubby_fail_memory(error);
        return NULL;
    }
    transcript *output = NULL;
    pthread_mutex_unlock(&table->lock);
    int result = process_launch(box, plan, &output, error);
    pthread_mutex_lock(&table->lock);
    pthread_cond_broadcast(&table->changed);
    if (result < 0) {
        command_forget(command);
        return NULL;
    }
    command->output = output;
    stage_set(command, STAGE_RUNNING);
    if (table->sweeper_asleep) {
        pthread_cond_signal(&table->sweeper_woken);
    }
    return command;
}

int command_hold_take(command_table *table, box *box, const char *id, const command_plan *plan,
                      command_hold *hold, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *key = cubby_string_printf("%s/%s", box_id(box), id);
    if (cubby_value_failed(key)) {
        return cubby_fail_memory(error);
    }
    CUBBY_LOCK(&table->lock);
    remote_command *command = command_find(table, cubby_as_text(key).data);
    if (!command && !plan) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "the sandbox has no command \"%.200s\"", id);
    }
    command = command ? command : command_start(table, box, cubby_as_text(key).data, plan, error);
    if (!command) {
        /* These two speak of the id alone. */
        bool ambiguous = error->code == CUBBY_NOT_FOUND || error->code == CUBBY_EXISTS;
        return error->code = ambiguous ? CUBBY_INVALID : error->code;
    }
    if (command->stage == STAGE_EXPIRED) {
        return cubby_fail(error, CUBBY_EXISTS,
                          "the command \"%.200s\" has ended, and its output is no longer kept", id);
    }
    hold->command = command;
    hold->output = command->output;
    hold->process = command->output->process;
    command->holds++;
    command->readers += hold->reads;
    if (hold->reads && command->ring) {
        process_set_lossless(hold->process, true);
    }
    return 0;
}

void command_hold_clear(command_hold *hold) {
    remote_command *command = CUBBY_MOVE(hold->command);
    if (!command) {
        return;
    }
    CUBBY_LOCK(&command->table->lock);
    command->holds--;
    if (hold->reads && --command->readers == 0) {
        command->alone_since_ms = cubby_now_ms();
        if (command->kill_on_disconnect && process_inspect(hold->process).end == PROCESS_RUNNING) {
            process_kill(hold->process);
        }
    }
    if (command->stage == STAGE_RUNNING && command->holds == 0) {
        end_notice(command);
    }
    if (command->stage == STAGE_UNREAD && hold->finished) {
        stage_set(command, STAGE_READ);
    }
    room_make(command->table);
}

/* A feeder is freed only while nobody holds its command. */
int command_feed(const command_hold *hold, cubby_text bytes, bool close, cubby_wait wait,
                 cubby_error *error) {
    remote_command *command = hold->command;
    feeder *feeder;
    {
        CUBBY_LOCK(&command->table->lock);
        if (command->stage != STAGE_RUNNING) {
            return 0;
        }
        feeder = command->feeder = command->feeder ? command->feeder : feeder_new(hold->process);
    }
    return feeder ? feeder_put(feeder, bytes, close, wait, error) : cubby_fail_memory(error);
}
