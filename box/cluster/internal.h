/* What the cluster's own files share. */
#ifndef BOX_CLUSTER_INTERNAL_H
#define BOX_CLUSTER_INTERNAL_H

#include "box/cluster/cluster.h"
#include "box/cluster/line.h"
#include "box/cluster/roster.h"
#include "box/cluster/upstream.h"

#include <cubby/encoding.h>
#include <stdatomic.h>
#include <sys/queue.h>

#define HINT_COUNT 16384
#define OWNER_CACHE_SIZE 1024

struct replica {
    size_t index;
    char address[272];

    /* A reservation waits on questions, so the two must not queue on one connection. */
    line questions, reservations;
    upstream_pool pool;

    /* Of the last question. Under the cluster's mutex. */
    cubby_error problem;
    bool is_silent; /* It failed slowly, and the replica has not been heard from since. */
};

/* An id never passes to another box, and a box never moves. So the word that a replica has one
 * holds for as long as the connection that brought it: after that, its volume may be another. A
 * name can pass to another box meanwhile, so its cached owner is only a good guess. */
typedef struct cached_owner {
    char label[CUBBY_SHA256_HEX_SIZE]; /* An id, or the digest of a key. */
    replica *owner;
    uint64_t connection; /* Of its `questions`. */
} cached_owner;

struct cluster {
    const char *address;
    const cubby_value *seeds; /* They count before they have ever answered. */
    engine *engine;
    websocket_loop *loop;
    cubby_value *headers;
    roster *roster;
    replica own;

    cubby_cancel *closing;
    pthread_t greeter;
    bool has_greeter;

    pthread_mutex_t mutex;
    replica_list known;                         /* Only grows. */
    cached_owner owner_cache[OWNER_CACHE_SIZE]; /* By the label's hash. */

    pthread_mutex_t claims_mutex;
    pthread_cond_t claims_settled;
    LIST_HEAD(, claim) claims;
    size_t claim_count;

    /* By a target's hash, one more than the index of the replica to ask first. A wrong one only
     * costs time. */
    _Atomic uint8_t hints[HINT_COUNT];
};

/* The others that count now, those that were down last. */
int cluster_peers(cluster *self, replica_list *peers, cubby_error *error);

/* Exchanges cards with a question and its answer. CUBBY_UNAVAILABLE if no answer comes, or either
 * volume is not to be worked with. A silent replica is not asked: its last failure stands.
 * `data` and `answer` may be NULL. */
int replica_ask(cluster *self, replica *other, const char *action, const cubby_value *data,
                cubby_wait wait, cubby_value **answer, cubby_error *error);

/* Greets the replicas that are silent, and waits for each. */
void cluster_greet_silent(cluster *self, cubby_wait wait);

/* Asks each peer once, `first` first, and also those that the answers bring to light. `heard`
 * returns true to stop there. Otherwise, a peer that did not answer is the failure. */
typedef bool canvass_listener(void *user, replica *other, const cubby_value *answer);
int cluster_canvass(cluster *self, const char *action, const cubby_value *data, size_t first,
                    canvass_listener *heard, void *user, cubby_wait wait, cubby_error *error);

/* The replica where the box was last seen, unless that is down or has been dialled anew. */
replica *owner_cache_recall(cluster *self, const char *label);

/* With no owner, drops the cached owner. */
void owner_cache_note(cluster *self, const char *label, replica *owner);

#define ASK_HELLO "hello"
#define ASK_HAS "has"
#define ASK_RESERVE "reserve"

/* The answers to the last two. */
int ownership_answer_has(cluster *self, const cubby_value *data, cubby_value *answer,
                         cubby_error *error);
int ownership_answer_reserve(cluster *self, const cubby_value *data, cubby_wait wait,
                             cubby_value *answer, cubby_error *error);

void ownership_clear(cluster *self);

#endif
