/* The actions of LangBot's Box protocol. */
#ifndef BOX_DOORS_LANGBOT_ACTIONS_H
#define BOX_DOORS_LANGBOT_ACTIONS_H

#include "box/doors/langbot/managed.h"
#include "box/service/door.h"
#include "sdk/net/rpc.h"

#define LANGBOT_INSTANCE_SIZE 129

/* The door's state. */
typedef struct langbot {
    const door_context *context;
    workspace_context workspaces;
    leases *leases;
    managed_table *processes;

    pthread_mutex_t naming_mutex; /* Held while a box without a chat is handed on, or deleted. */

    pthread_mutex_t mutex;
    char instance[LANGBOT_INSTANCE_SIZE]; /* The first that connected. Constant from then on. */
} langbot;

/* Cubby's own, from one replica to another: the part of box_init that ends nothing. */
#define ACTION_SET_LIMITS "cubby_set_limits"

/* The tenant that a request's context names. */
int actions_identify(const langbot *self, const rpc_request *request, tenant *caller,
                     cubby_error *error);

/* An rpc_handler, given a langbot whose instance is set. */
int actions_serve(void *user, rpc_request *request, cubby_value **reply, cubby_error *error);

#endif
