/* The list of seats, and the end of those that nobody came back to. */
#include "box/doors/openenv/slots.h"

#include <string.h>

#define IDLE_MS ((int64_t)10 * 60 * 1000)
#define LOOK_MS (IDLE_MS / 10)

static void seat_free(seat *self) {
    episode_clear(&self->episode);
    episode_clear(&self->replaced);
    CUBBY_LOCK(&self->lobby->mutex);
    self->lobby->count--;
    free(self);
}

/* Takes a seat off the list that nobody has held since `moment_ms`. */
static seat *idle_take(lobby *self, int64_t moment_ms) {
    CUBBY_LOCK(&self->mutex);
    seat *each;
    LIST_FOREACH(each, &self->seats, link) {
        if (each->holders == 0 && each->released_at_ms <= moment_ms) {
            LIST_REMOVE(each, link);
            return each;
        }
    }
    return NULL;
}

static void idle_end(lobby *self, int64_t moment_ms) {
    for (seat *idle; (idle = idle_take(self, moment_ms));) {
        seat_free(idle);
    }
}

static void *reap(void *user) {
    lobby *self = user;
    cubby_wait wait = {CUBBY_NEVER, self->closing};
    while (cubby_wait_sleep(wait, LOOK_MS, "a look", NULL) == 0) {
        idle_end(self, cubby_now_ms() - IDLE_MS);
    }
    return NULL;
}

void lobby_clear(lobby *self) {
    if (self->closing) {
        cubby_cancel_set(self->closing);
        pthread_join(self->reaper, NULL);
        cubby_cancel_free(CUBBY_MOVE(self->closing));
    }
    idle_end(self, CUBBY_NEVER);
}

int64_t lobby_count(lobby *self) {
    CUBBY_LOCK(&self->mutex);
    return self->count;
}

int seat_open(lobby *lobby, const environment *environment, seat **opened, cubby_error *error) {
    CUBBY_LOCK(&lobby->mutex);
    if (lobby->count >= lobby->max_seats) {
        return cubby_fail(error, CUBBY_BUSY,
                          "the limit of %lld episodes is reached (--max-episodes)",
                          (long long)lobby->max_seats);
    }
    seat *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (seat){lobby, environment, .in_use = PTHREAD_MUTEX_INITIALIZER, .holders = 1};
    cubby_random_uuid(made->id);
    LIST_INSERT_HEAD(&lobby->seats, made, link);
    lobby->count++;
    *opened = made;
    return 0;
}

int seat_find(lobby *lobby, const environment *environment, const char *id, seat **found,
              cubby_error *error) {
    CUBBY_LOCK(&lobby->mutex);
    seat *each;
    LIST_FOREACH(each, &lobby->seats, link) {
        if (each->kept && each->environment == environment && strcmp(each->id, id) == 0) {
            each->holders++;
            *found = each;
            return 0;
        }
    }
    return cubby_fail(error, CUBBY_NOT_FOUND, "there is no session \"%.100s\"", id);
}

/* True if the seat has left the list. */
static bool holder_remove(seat *self) {
    CUBBY_LOCK(&self->lobby->mutex);
    self->released_at_ms = cubby_now_ms();
    if (--self->holders > 0 || self->kept) {
        return false;
    }
    LIST_REMOVE(self, link);
    return true;
}

void seat_release(seat **slot) {
    seat *self = CUBBY_MOVE(*slot);
    if (self && holder_remove(self)) {
        seat_free(self);
    }
}

int seat_keep(seat *self, cubby_error *error) {
    lobby *lobby = self->lobby;
    CUBBY_LOCK(&lobby->mutex);
    if (!lobby->closing) {
        lobby->closing = cubby_cancel_new(NULL);
        if (!lobby->closing || pthread_create(&lobby->reaper, NULL, reap, lobby) != 0) {
            cubby_cancel_free(CUBBY_MOVE(lobby->closing));
            return cubby_fail(error, CUBBY_LIMIT, "cannot start a thread for sessions");
        }
    }
    self->kept = true;
    return 0;
}

bool seat_drop(seat *self) {
    CUBBY_LOCK(&self->lobby->mutex);
    self->kept = false;
    return self->holders == 1;
}

bool seat_set_attached(seat *self, bool attached) {
    CUBBY_LOCK(&self->lobby->mutex);
    bool changed = self->attached != attached;
    self->attached = attached;
    return changed;
}

void seat_tidy(seat *self) {
    CUBBY_LOCK(&self->in_use);
    episode_clear(&self->replaced);
}
