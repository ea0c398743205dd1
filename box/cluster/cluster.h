/* Replicas of the service. A box belongs to the replica whose volume holds it, and never moves, so
 * there is nothing to elect: an owner is found by asking, and a name is given out only when every
 * replica has said that it has no such box. It knows no door. Any thread; the calls block. */
#ifndef BOX_CLUSTER_CLUSTER_H
#define BOX_CLUSTER_CLUSTER_H

#include "box/engine/engine.h"
#include "sdk/net/rpc.h"

#define CLUSTER_PATH "/cluster/ws"
#define CLUSTER_MAX_PEERS 64

typedef struct cluster cluster;

/* Another replica. It lasts as long as the cluster. */
typedef struct replica replica;

typedef struct cluster_settings {
    const char *address; /* HOST:PORT, as the others reach this replica. NULL stands alone. */
    cubby_value *peers;  /* An array of the same, or NULL. */
} cluster_settings;

/* Adds a line to `problems` for each bad setting. */
void cluster_settings_check(const cluster_settings *settings, cubby_value *problems);

/* `token` is the operator's. All are borrowed. A service that stands alone gets NULL, unless its
 * state folder is a replica's, which is CUBBY_INVALID. */
int cluster_open(const cluster_settings *settings, engine *boxes, websocket_loop *loop,
                 const char *token, cluster **opened, cubby_error *error);
void cluster_close(cluster *self);

/* Serves a replica that has connected to CLUSTER_PATH. `user` is the cluster. */
rpc_handler cluster_serve;

/* CUBBY_UNAVAILABLE if the others will not work with this volume. Does not block. */
int cluster_check(cluster *self, cubby_error *error);

const char *replica_address(const replica *other);

/* This replica as the others see it, for an HTTP request to itself. */
replica *cluster_own_replica(cluster *self);

/* The box that has either the key or the id. */
typedef struct cluster_target {
    box_key key; /* Its name may be NULL. */
    const char *id;
    bool may_create; /* If there is none, pick its replica. With no name, any will do. */
} cluster_target;

/* Sets `owner` to the replica that must serve the target. NULL is this one, which also serves
 * what is nowhere. CUBBY_UNAVAILABLE if a replica that is down may have it. */
int cluster_locate(cluster *self, const cluster_target *target, cubby_wait wait, replica **owner,
                   cubby_error *error);

/* The other replica that had the name when it was last located, or NULL. It asks nobody, so that
 * replica must check with cluster_holds before it acts. */
replica *cluster_last_owner(cluster *self, const box_key *key);
bool cluster_holds(cluster *self, const box_key *key);

/* Bracket giving a name to a box here. CUBBY_EXISTS if another replica has the name, and
 * CUBBY_UNAVAILABLE if one cannot be asked. */
int cluster_claim(cluster *self, const box_key *key, cubby_error *error);
void cluster_release(cluster *self, const box_key *key);

typedef struct replica_list {
    replica *each[CLUSTER_MAX_PEERS];
    size_t count;
} replica_list;

/* Lists the other replicas that answer now. CUBBY_UNAVAILABLE if that is not all of them. It
 * does not wait for one that is known to be silent. */
int cluster_roll_call(cluster *self, cubby_wait wait, replica_list *present, cubby_error *error);

/* After a roll call: {replica, volume, problem?, peers: [{replica, volumes, problem?}]}. */
cubby_value *cluster_describe(cluster *self, cubby_wait wait);

/* {peers, peers_down}, as last seen. Does not block. */
cubby_value *cluster_counters(cluster *self);

/* Gives a volume up for good, on every replica, which frees its boxes' names. CUBBY_EXISTS while
 * it answers. */
int cluster_forget(cluster *self, const char *volume, cubby_wait wait, cubby_error *error);

#endif
