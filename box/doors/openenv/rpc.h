/* OpenEnv's MCP methods: JSON-RPC with sessions of its own, and no handshake. Any thread; blocks.
 */
#ifndef BOX_DOORS_OPENENV_RPC_H
#define BOX_DOORS_OPENENV_RPC_H

#include "box/doors/openenv/slots.h"
#include "box/service/json_rpc.h"

typedef struct openenv_caller {
    slot_table *table;
    const environment *environment;
    slot *slot; /* The websocket's own, or NULL. */
    cubby_wait wait;
} openenv_caller;

cubby_value *openenv_rpc(const openenv_caller *caller, const cubby_value *request);
cubby_value *openenv_rpc_text(const openenv_caller *caller, cubby_text request);

#endif
