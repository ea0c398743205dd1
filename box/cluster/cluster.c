/* Opening and closing, the greetings that spread the roster, and what an operator may ask. */
#include "box/cluster/internal.h"

#include <stdio.h>

enum {
    GREETING_INTERVAL_MS = 2000,
};

static void check_address(const char *flag, const char *address, cubby_value *problems) {
    if (!roster_is_address(address)) {
        cubby_array_push_take(
            problems, cubby_string_printf("%s must be HOST:PORT, not \"%.300s\"", flag, address));
    }
}

void cluster_settings_check(const cluster_settings *settings, cubby_value *problems) {
    if (settings->address) {
        check_address("--replica", settings->address, problems);
    } else if (cubby_count(settings->peers) > 0) {
        cubby_array_push_take(problems,
                              cubby_string("--peer needs --replica, the address of this service"));
    }
    for (size_t i = 0; i < cubby_count(settings->peers); i++) {
        check_address("--peer", cubby_as_string(cubby_at(settings->peers, i), ""), problems);
    }
}

static bool add_to_list(void *user, replica *other, const cubby_value *answer) {
    (void)answer;
    replica_list *present = user;
    present->each[present->count++] = other;
    return false;
}

int cluster_roll_call(cluster *self, cubby_wait wait, replica_list *present, cubby_error *error) {
    present->count = 0;
    return cluster_canvass(self, ASK_HELLO, NULL, SIZE_MAX, add_to_list, present, wait, error);
}

static void greet(cluster *self, cubby_wait wait) {
    replica_list present;
    cubby_error error;
    cluster_greet_silent(self, wait);
    cluster_roll_call(self, wait, &present, &error);
}

static void *keep_greeting(void *user) {
    cluster *self = user;
    cubby_wait open = {CUBBY_NEVER, self->closing};
    do {
        greet(self, open);
    } while (cubby_wait_sleep(open, GREETING_INTERVAL_MS, "a greeting", NULL) == 0);
    return NULL;
}

int cluster_open(const cluster_settings *settings, engine *boxes, websocket_loop *loop,
                 const char *token, cluster **opened, cubby_error *error) {
    roster *listed = NULL;
    CUBBY_TRY(roster_open(engine_state_fd(boxes), settings->address, &listed, error));
    *opened = NULL;
    if (!listed) {
        return 0;
    }
    cluster *self = malloc(sizeof *self);
    if (!self) {
        roster_close(listed);
        return cubby_fail_memory(error);
    }
    *self = (cluster){
        .address = settings->address,
        .seeds = settings->peers,
        .engine = boxes,
        .loop = loop,
        .headers = CUBBY_OBJECT_OF({"Authorization", cubby_string_printf("Bearer %s", token)}),
        .roster = listed,
        .closing = cubby_cancel_new(NULL),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .claims_mutex = PTHREAD_MUTEX_INITIALIZER,
        .claims_settled = PTHREAD_COND_INITIALIZER,
    };
    snprintf(self->own.address, sizeof self->own.address, "%s", self->address);
    if (!self->closing || pthread_create(&self->greeter, NULL, keep_greeting, self) != 0) {
        cluster_close(self);
        return cubby_fail(error, CUBBY_SYSTEM, "cannot start a thread");
    }
    self->has_greeter = true;
    *opened = self;
    return 0;
}

void cluster_close(cluster *self) {
    if (!self) {
        return;
    }
    if (self->has_greeter) {
        cubby_cancel_set(self->closing);
        pthread_join(self->greeter, NULL);
    }
    for (size_t i = 0; i < self->known.count; i++) {
        replica *other = self->known.each[i];
        line_clear(&other->questions);
        line_clear(&other->reservations);
        upstream_pool_clear(&other->pool);
        free(other);
    }
    upstream_pool_clear(&self->own.pool);
    ownership_clear(self);
    cubby_cancel_free(self->closing);
    cubby_value_free(self->headers);
    roster_close(self->roster);
    free(self);
}

replica *cluster_own_replica(cluster *self) {
    return &self->own;
}

int cluster_check(cluster *self, cubby_error *error) {
    return roster_check(self->roster, error);
}

static cubby_value *message_of(const cubby_error *problem) {
    return problem->code < 0 ? cubby_string(problem->message) : NULL;
}

cubby_value *cluster_describe(cluster *self, cubby_wait wait) {
    greet(self, wait);
    cubby_error own = {0};
    replica_list peers;
    cluster_peers(self, &peers, &own);
    cluster_check(self, &own);
    CUBBY_AUTO_VALUE cubby_value *card = roster_card(self->roster);
    cubby_value *shown = cubby_array();
    CUBBY_LOCK(&self->mutex);
    for (size_t i = 0; i < peers.count; i++) {
        const replica *other = peers.each[i];
        cubby_array_push_take(shown,
                              CUBBY_OBJECT_OF({"replica", cubby_string(other->address)},
                                              {"volumes", card_volumes_at(card, other->address)},
                                              {"problem", message_of(&other->problem)}));
    }
    return CUBBY_OBJECT_OF({"replica", cubby_string(self->address)},
                           {"volume", cubby_value_ref(cubby_get(card, "volume"))},
                           {"problem", message_of(&own)}, {"peers", shown});
}

cubby_value *cluster_counters(cluster *self) {
    replica_list peers;
    cluster_peers(self, &peers, NULL);
    int64_t down = 0;
    CUBBY_LOCK(&self->mutex);
    for (size_t i = 0; i < peers.count; i++) {
        down += peers.each[i]->problem.code < 0;
    }
    return CUBBY_OBJECT_OF({"peers", cubby_int((int64_t)peers.count)},
                           {"peers_down", cubby_int(down)});
}

typedef struct search {
    const char *volume;
    bool answers;
} search;

static bool note_volume(void *user, replica *other, const cubby_value *answer) {
    (void)other;
    search *sought = user;
    sought->answers =
        cubby_text_equals(cubby_as_text(cubby_get_path(answer, "card.volume")), sought->volume);
    return sought->answers;
}

int cluster_forget(cluster *self, const char *volume, cubby_wait wait, cubby_error *error) {
    search sought = {volume};
    cluster_greet_silent(self, wait);
    cluster_canvass(self, ASK_HELLO, NULL, SIZE_MAX, note_volume, &sought, wait, error);
    CUBBY_TRY(cubby_wait_check(wait, "the other replicas", error));
    CUBBY_AUTO_VALUE cubby_value *card = roster_card(self->roster);
    if (sought.answers || cubby_text_equals(cubby_get_text(card, "volume"), volume)) {
        return cubby_fail(error, CUBBY_EXISTS, "the volume %s is in use: stop its replica first",
                          volume);
    }
    if (!cubby_get(cubby_get(card, "volumes"), volume) &&
        !cubby_get(cubby_get(card, "forgotten"), volume)) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "there is no volume \"%.100s\": see GET /cluster",
                          volume);
    }
    CUBBY_TRY(roster_forget(self->roster, volume, error));
    greet(self, wait);
    return 0;
}
