/* The threads that take snapshots, and how the last few of them ended. */
#include "box/doors/langsmith/captures.h"

#include "box/engine/snapshot.h"
#include "system/thread.h"

#define MAX_RUNNING 8
#define MAX_REMEMBERED 64

typedef struct capture {
    capture_table *table;
    pthread_t thread;
    box *box;
    cubby_value *plan;    /* NULL in a slot that was never used. */
    cubby_value *outcome; /* NULL while it runs. */
} capture;

struct capture_table {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    cubby_cancel *closing;
    capture slots[MAX_REMEMBERED];
    size_t next, running;
};

static cubby_value *plan_with(const cubby_value *plan, const char *status) {
    cubby_value *described = cubby_value_copy(plan);
    cubby_object_set_take(described, "status", cubby_string(status));
    return described;
}

static void *capture_run(void *argument) {
    capture *capture = argument;
    capture_table *table = capture->table;
    const cubby_value *plan = capture->plan;
    cubby_value *outcome = NULL;
    cubby_error error;
    if (snapshot_capture(capture->box, cubby_get_string(plan, "name", ""),
                         cubby_get_string(plan, "tag", NULL), cubby_get(plan, "notes"),
                         (cubby_wait){CUBBY_NEVER, table->closing}, &outcome, &error) < 0) {
        outcome = plan_with(plan, "failed");
        cubby_object_set_take(outcome, "failure",
                              CUBBY_OBJECT_OF({"code", cubby_int(error.code)},
                                              {"message", cubby_string(error.message)}));
    }
    box_clear(&capture->box);
    CUBBY_LOCK(&table->lock);
    capture->outcome = outcome;
    table->running--;
    pthread_cond_broadcast(&table->ended);
    return NULL;
}

static void slot_clear(capture *slot) {
    if (slot->plan) {
        pthread_join(slot->thread, NULL);
    }
    cubby_value_clear(&slot->plan);
    cubby_value_clear(&slot->outcome);
}

capture_table *capture_table_new(void) {
    CUBBY_AUTO_FREE capture_table *table = malloc(sizeof *table);
    cubby_cancel *closing = table ? cubby_cancel_new(NULL) : NULL;
    if (!closing) {
        return NULL;
    }
    *table = (capture_table){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, closing};
    return CUBBY_MOVE(table);
}

void capture_table_free(capture_table *table) {
    if (table) {
        cubby_cancel_set(table->closing);
        for (size_t i = 0; i < MAX_REMEMBERED; i++) {
            slot_clear(&table->slots[i]);
        }
        cubby_cancel_free(table->closing);
        free(table);
    }
}

int capture_begin(capture_table *table, box *box, const cubby_value *plan, cubby_error *error) {
    CUBBY_LOCK(&table->lock);
    if (table->running == MAX_RUNNING) {
        return cubby_fail(error, CUBBY_LIMIT, "%d snapshots are being taken; try again later",
                          MAX_RUNNING);
    }
    capture *slot;
    do {
        slot = &table->slots[table->next++ % MAX_REMEMBERED];
    } while (slot->plan && !slot->outcome);
    slot_clear(slot);
    *slot = (capture){.table = table, .box = box_ref(box), .plan = cubby_value_ref(plan)};
    if (!thread_start(&slot->thread, "cubby-snapshot", capture_run, slot)) {
        box_clear(&slot->box);
        cubby_value_clear(&slot->plan);
        return cubby_fail(error, CUBBY_BUSY, "the service cannot start another thread");
    }
    table->running++;
    return 0;
}

static const capture *capture_find(const capture_table *table, const char *ticket) {
    for (const capture *each = table->slots; each < table->slots + MAX_REMEMBERED; each++) {
        if (each->plan && cubby_text_equals(cubby_get_text(each->plan, "id"), ticket)) {
            return each;
        }
    }
    return NULL;
}

cubby_value *capture_await(capture_table *table, const char *ticket, cubby_wait wait) {
    CUBBY_LOCK(&table->lock);
    for (bool waiting = true;;) {
        const capture *found = capture_find(table, ticket);
        if (!found || found->outcome) {
            return found ? cubby_value_ref(found->outcome) : NULL;
        }
        if (!waiting) {
            return plan_with(found->plan, "building");
        }
        waiting = cubby_wait_cond(wait, &table->ended, &table->lock, "a snapshot", NULL) == 0;
    }
}
