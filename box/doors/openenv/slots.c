/* The list of slots, and the end of those that nobody came back to. */
#include "box/doors/openenv/slots.h"

#include <string.h>

#define IDLE_MS ((int64_t)10 * 60 * 1000)
#define LOOK_MS (IDLE_MS / 10)

static void slot_free(slot *self) {
    episode_clear(&self->episode);
    episode_clear(&self->replaced);
    CUBBY_LOCK(&self->table->mutex);
    self->table->count--;
    free(self);
}

/* Takes a slot off the list that nobody has held since `moment_ms`. */
static slot *idle_take(slot_table *self, int64_t moment_ms) {
    CUBBY_LOCK(&self->mutex);
    slot *each;
    LIST_FOREACH(each, &self->slots, link) {
        if (each->holders == 0 && each->released_at_ms <= moment_ms) {
            LIST_REMOVE(each, link);
            return each;
        }
    }
    return NULL;
}

static void idle_end(slot_table *self, int64_t moment_ms) {
    for (slot *idle; (idle = idle_take(self, moment_ms));) {
        slot_free(idle);
    }
}

static void *reap(void *user) {
    slot_table *self = user;
    cubby_wait wait = {CUBBY_NEVER, self->closing};
    while (cubby_wait_sleep(wait, LOOK_MS, "a look", NULL) == 0) {
        idle_end(self, cubby_now_ms() - IDLE_MS);
    }
    return NULL;
}

void slot_table_clear(slot_table *self) {
    if (self->closing) {
        cubby_cancel_set(self->closing);
        pthread_join(self->reaper, NULL);
        cubby_cancel_free(CUBBY_MOVE(self->closing));
    }
    idle_end(self, CUBBY_NEVER);
}

int64_t slot_table_count(slot_table *self) {
    CUBBY_LOCK(&self->mutex);
    return self->count;
}

int slot_open(slot_table *table, const environment *environment, slot **opened,
              cubby_error *error) {
    CUBBY_LOCK(&table->mutex);
    if (table->count >= table->max_slots) {
        return cubby_fail(error, CUBBY_BUSY,
                          "the limit of %lld episodes is reached (--max-episodes)",
                          (long long)table->max_slots);
    }
    slot *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (slot){table, environment, .in_use = PTHREAD_MUTEX_INITIALIZER, .holders = 1};
    cubby_random_uuid(made->id);
    LIST_INSERT_HEAD(&table->slots, made, link);
    table->count++;
    *opened = made;
    return 0;
}

int slot_find(slot_table *table, const environment *environment, const char *id, slot **found,
              cubby_error *error) {
    CUBBY_LOCK(&table->mutex);
    slot *each;
    LIST_FOREACH(each, &table->slots, link) {
        if (each->kept && each->environment == environment && strcmp(each->id, id) == 0) {
            each->holders++;
            *found = each;
            return 0;
        }
    }
    return cubby_fail(error, CUBBY_NOT_FOUND, "there is no session \"%.100s\"", id);
}

/* True if the slot has left the list. */
static bool holder_remove(slot *self) {
    CUBBY_LOCK(&self->table->mutex);
    self->released_at_ms = cubby_now_ms();
    if (--self->holders > 0 || self->kept) {
        return false;
    }
    LIST_REMOVE(self, link);
    return true;
}

void slot_release(slot **held) {
    slot *self = CUBBY_MOVE(*held);
    if (self && holder_remove(self)) {
        slot_free(self);
    }
}

int slot_keep(slot *self, cubby_error *error) {
    slot_table *table = self->table;
    CUBBY_LOCK(&table->mutex);
    if (!table->closing) {
        table->closing = cubby_cancel_new(NULL);
        if (!table->closing || pthread_create(&table->reaper, NULL, reap, table) != 0) {
            cubby_cancel_free(CUBBY_MOVE(table->closing));
            return cubby_fail(error, CUBBY_LIMIT, "cannot start a thread for sessions");
        }
    }
    self->kept = true;
    return 0;
}

bool slot_drop(slot *self) {
    CUBBY_LOCK(&self->table->mutex);
    self->kept = false;
    return self->holders == 1;
}

bool slot_set_attached(slot *self, bool attached) {
    CUBBY_LOCK(&self->table->mutex);
    bool changed = self->attached != attached;
    self->attached = attached;
    return changed;
}

void slot_tidy(slot *self) {
    CUBBY_LOCK(&self->in_use);
    episode_clear(&self->replaced);
}
