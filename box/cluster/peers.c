/* The other replicas: who they are, and asking and answering them. */
#include "box/cluster/internal.h"

#include <cubby/log.h>
#include <stdio.h>
#include <string.h>

enum {
    RESERVE_TIMEOUT_MS = 25000,
    SLOW_FAILURE_MS = 2000, /* Linux takes 3 s to call a host on its own network unreachable. */
};

const char *replica_address(const replica *other) {
    return other->address;
}

/* With the mutex held. Adds the replica at `address` to `peers`, once. */
static int enlist(cluster *self, const char *address, replica_list *peers, cubby_error *error) {
    replica_list *known = &self->known;
    size_t index = 0;
    while (index < known->count && strcmp(known->each[index]->address, address) != 0) {
        index++;
    }
    if (index == CLUSTER_MAX_PEERS) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "a replica can have at most %d peers",
                          CLUSTER_MAX_PEERS);
    }
    if (index == known->count) {
        replica *made = calloc(1, sizeof *made);
        if (!made) {
            return cubby_fail_memory(error);
        }
        made->index = index;
        snprintf(made->address, sizeof made->address, "%s", address);
        known->each[known->count++] = made;
    }
    for (size_t i = 0; i < peers->count; i++) {
        if (peers->each[i] == known->each[index]) {
            return 0;
        }
    }
    peers->each[peers->count++] = known->each[index];
    return 0;
}

static int enlist_all(cluster *self, const cubby_value *addresses, replica_list *peers,
                      cubby_error *error) {
    for (size_t i = 0; i < cubby_count(addresses); i++) {
        const char *address = cubby_as_string(cubby_at(addresses, i), "");
        CUBBY_TRY(strcmp(address, self->address) == 0 ? 0 : enlist(self, address, peers, error));
    }
    return 0;
}

int cluster_peers(cluster *self, replica_list *peers, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *card = roster_card(self->roster);
    replica_list all = {0};
    peers->count = 0;
    CUBBY_LOCK(&self->mutex);
    CUBBY_TRY(enlist_all(self, self->seeds, &all, error));
    CUBBY_TRY(enlist_all(self, cubby_get(card, "volumes"), &all, error));
    for (int down = 0; down <= 1; down++) {
        for (size_t i = 0; i < all.count; i++) {
            if ((all.each[i]->problem.code < 0) == down) {
                peers->each[peers->count++] = all.each[i];
            }
        }
    }
    return 0;
}

static int exchange_cards(cluster *self, replica *other, const char *action,
                          const cubby_value *data, cubby_wait wait, cubby_value **answer,
                          cubby_error *error) {
    bool reserves = strcmp(action, ASK_RESERVE) == 0;
    wait = cubby_wait_within(wait, reserves ? RESERVE_TIMEOUT_MS : LINE_PATIENCE_MS);
    line_plan plan = {self->loop, other->address, CLUSTER_PATH, self->headers, true};
    CUBBY_AUTO_VALUE cubby_value *own = roster_card(self->roster);
    AUTO_LINE_CALL line_call started = {0};
    CUBBY_TRY(line_call_start(reserves ? &other->reservations : &other->questions, &plan, action,
                              data, own, wait, &started, error));
    CUBBY_TRY(cubby_call_finish(started.call, wait, answer, error));
    const cubby_value *card = cubby_get(*answer, "card");
    const char *called = cubby_get_string(card, "replica", other->address);
    if (strcmp(called, other->address) != 0) {
        return cubby_fail(error, CUBBY_INVALID, "its --replica is %s, and --peer must say the same",
                          called);
    }
    return roster_meet(self->roster, card, error);
}

static void note_standing(cluster *self, replica *other, const cubby_error *problem,
                          bool is_silent) {
    CUBBY_LOCK(&self->mutex);
    if (problem && other->problem.code == 0) {
        cubby_log(CUBBY_LOG_WARNING, "%s", problem->message);
    } else if (!problem && other->problem.code < 0) {
        cubby_log(CUBBY_LOG_INFO, "the replica %s is up", other->address);
    }
    other->problem = problem ? *problem : (cubby_error){0};
    other->is_silent = is_silent;
}

static int silence_check(cluster *self, const replica *other, cubby_error *error) {
    CUBBY_LOCK(&self->mutex);
    return other->is_silent ? cubby_fail(error, CUBBY_UNAVAILABLE, "%s", other->problem.message)
                            : 0;
}

static void note_heard(cluster *self, const char *address) {
    CUBBY_LOCK(&self->mutex);
    for (size_t i = 0; i < self->known.count; i++) {
        if (strcmp(self->known.each[i]->address, address) == 0) {
            self->known.each[i]->is_silent = false;
        }
    }
}

static int ask(cluster *self, replica *other, const char *action, const cubby_value *data,
               cubby_wait wait, cubby_value **answer, cubby_error *error) {
    int64_t began_ms = cubby_now_ms();
    CUBBY_AUTO_VALUE cubby_value *got = NULL;
    if (exchange_cards(self, other, action, data, wait, &got, error) < 0) {
        CUBBY_TRY(cubby_wait_check(wait, "the other replicas", error));
        cubby_fail(error, CUBBY_UNAVAILABLE, "the replica %s is down: %s", other->address,
                   error->message);
        note_standing(self, other, error, cubby_now_ms() - began_ms >= SLOW_FAILURE_MS);
        return CUBBY_UNAVAILABLE;
    }
    note_standing(self, other, NULL, false);
    CUBBY_TRY(roster_check(self->roster, error));
    if (cubby_get(got, "refusal")) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "%s", cubby_get_text(got, "refusal").data);
    }
    if (answer) {
        *answer = CUBBY_MOVE(got);
    }
    return 0;
}

int replica_ask(cluster *self, replica *other, const char *action, const cubby_value *data,
                cubby_wait wait, cubby_value **answer, cubby_error *error) {
    CUBBY_TRY(silence_check(self, other, error));
    return ask(self, other, action, data, wait, answer, error);
}

void cluster_greet_silent(cluster *self, cubby_wait wait) {
    replica_list peers;
    cubby_error error;
    cluster_peers(self, &peers, &error);
    for (size_t i = 0; i < peers.count; i++) {
        if (silence_check(self, peers.each[i], &error) < 0) {
            ask(self, peers.each[i], ASK_HELLO, NULL, wait, NULL, &error);
        }
    }
}

static replica *next_unasked(const replica_list *peers, const bool *asked, size_t first) {
    replica *next = NULL;
    for (size_t i = 0; i < peers->count; i++) {
        replica *each = peers->each[i];
        if (!asked[each->index] && (!next || each->index == first)) {
            next = each;
        }
    }
    return next;
}

int cluster_canvass(cluster *self, const char *action, const cubby_value *data, size_t first,
                    canvass_listener *heard, void *user, cubby_wait wait, cubby_error *error) {
    bool asked[CLUSTER_MAX_PEERS] = {0};
    int result = 0;
    for (;;) {
        replica_list peers;
        CUBBY_TRY(cluster_peers(self, &peers, error));
        replica *next = next_unasked(&peers, asked, first);
        if (!next) {
            return roster_check(self->roster, error) ?: result;
        }
        asked[next->index] = true;
        CUBBY_AUTO_VALUE cubby_value *answer = NULL;
        cubby_error failure;
        if (replica_ask(self, next, action, data, wait, &answer, &failure) < 0) {
            result = result ?: cubby_fail(error, failure.code, "%s", failure.message);
        } else if (heard(user, next, answer)) {
            return 0;
        }
    }
}

static int answer_question(cluster *self, rpc_request *request, cubby_value *answer,
                           cubby_error *error) {
    CUBBY_TRY(roster_meet(self->roster, rpc_request_context(request), error));
    note_heard(self, cubby_get_string(rpc_request_context(request), "replica", ""));
    CUBBY_TRY(roster_check(self->roster, error));
    const char *action = rpc_request_action(request);
    const cubby_value *data = rpc_request_data(request);
    if (strcmp(action, ASK_HAS) == 0) {
        return ownership_answer_has(self, data, answer, error);
    }
    if (strcmp(action, ASK_RESERVE) == 0) {
        cubby_wait wait = {CUBBY_NEVER, rpc_request_cancel(request)};
        return ownership_answer_reserve(self, data, wait, answer, error);
    }
    return strcmp(action, ASK_HELLO) == 0
               ? 0
               : cubby_fail(error, CUBBY_INVALID, "cubby " CUBBY_VERSION " cannot answer %s",
                            action);
}

/* The asker is on the roster before its question is looked at, and the card is read after that:
 * so of two that ask, the later learns of the earlier. A refusal comes with a card too. */
int cluster_serve(void *user, rpc_request *request, cubby_value **reply, cubby_error *error) {
    cluster *self = user;
    *reply = cubby_object();
    if (answer_question(self, request, *reply, error) < 0) {
        cubby_object_set_take(*reply, "refusal", cubby_string(error->message));
    }
    cubby_object_set_take(*reply, "card", roster_card(self->roster));
    return 0;
}
