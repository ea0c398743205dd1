/* A client's RPC connection, repeated to other replicas as its calls need them. Each repeat shows
 * the client's own token and ends with the client's connection, so the far door grants and cleans
 * up just as if the client had come itself. Any thread; the calls block. */
#ifndef BOX_CLUSTER_MIRROR_H
#define BOX_CLUSTER_MIRROR_H

#include "box/cluster/cluster.h"

typedef struct mirror mirror;

/* Borrows `path`. NULL without memory. */
mirror *mirror_new(cluster *replicas, const char *path, const cubby_value *headers,
                   bool carry_codes);

/* Finish all calls first. Takes NULL. */
void mirror_free(mirror *self);

/* A call to make first on each connection that is dialled from now on. */
void mirror_set_greeting(mirror *self, const char *action, const cubby_value *data);

/* Gives 1 with the reply of the target's replica, or 0 if this one is to serve the request. A
 * stream is passed on item by item, and leaves `reply` alone. */
int mirror_forward(mirror *self, const cluster_target *target, rpc_request *request, bool streams,
                   cubby_value **reply, cubby_error *error);

/* As mirror_forward with no stream, but first tries the name's last owner, which spares a round
 * trip. The far door must begin with mirror_decline. */
int mirror_forward_hopefully(mirror *self, const cluster_target *target, rpc_request *request,
                             cubby_value **reply, cubby_error *error);

/* True, with the reply to give, if the request came on such a guess and the guess is wrong. */
bool mirror_decline(cluster *replicas, const box_key *key, const rpc_request *request,
                    cubby_value **reply);

/* Makes a call on every other replica, and adds the replies to the array `replies`. If it fails,
 * those of the replicas that did answer are there all the same. */
int mirror_gather(mirror *self, const char *action, const cubby_value *data,
                  const cubby_value *context, cubby_wait wait, cubby_value *replies,
                  cubby_error *error);

#endif
