/* Leases, and the generations of LangBot's tenants. A lease is what LangBot calls a session: its
 * hold on a box. It is in memory only, and is forgotten when it has been idle; its box, with the
 * files, lasts. Any thread. */
#ifndef BOX_DOORS_LANGBOT_LEASES_H
#define BOX_DOORS_LANGBOT_LEASES_H

#include "box/doors/langbot/workspace.h"

#include <sys/queue.h>

#define LEASE_TTL_SECONDS 300
#define LEASES_DEFAULT_LIMIT 64

typedef struct leases leases;

typedef enum lease_state {
    LEASE_OPENING,
    LEASE_OPEN,
    LEASE_CLOSING,
    LEASE_CLOSED,
} lease_state;

typedef struct lease {
    /* Constant. */
    leases *table;
    uint64_t serial;
    tenant tenant;
    char id[WIRE_ID_SIZE];
    cubby_value *settings;
    cubby_value *first_mounts; /* The `extra_mounts` that it was opened with. */
    box *box;
    workspace *workspace;
    int64_t created_at_ms;

    /* The table's. */
    TAILQ_ENTRY(lease) link;
    lease_state state;
    size_t users, commands;
    int64_t used_at_ms;
} lease;

/* `network` is the policy that LangBot's `on` stands for. All are borrowed. */
leases *leases_new(engine *boxes, const workspace_context *workspaces, const cubby_value *network);
void leases_free(leases *table);

void leases_set_limit(leases *table, int64_t max_sessions);

/* Refuses a generation that is past. With `advance`, a later one ends the tenant's leases;
 * without, it is refused too. */
int leases_fence(leases *table, const tenant *caller, bool advance, cubby_error *error);

/* Finds or opens the lease that a BoxSpec names. It is not forgotten while it is held. */
int lease_open(leases *table, const tenant *caller, const cubby_value *spec, cubby_wait wait,
               lease **held, cubby_error *error);

/* The same for an open one, named by the `session_id` in `data`. */
int lease_find(leases *table, const tenant *caller, const cubby_value *data, lease **held,
               cubby_error *error);

lease *lease_hold(lease *one);
#define AUTO_LEASE CUBBY_CLEANUP(lease_clear)
void lease_clear(lease **held);

/* Around each command. If LangBot's limit of leases is at work already, a chat waits up to 50 s
 * for one of them to finish. */
int lease_begin_command(lease *one, cubby_wait wait, cubby_error *error);
void lease_end_command(lease *one);

/* Fails if the lease has been ended. */
int lease_check(lease *one, cubby_error *error);

/* Stop the boxes, keeping their files. They block. A NULL `chosen` takes every lease. */
void lease_end(lease *one);
void leases_end(leases *table, bool (*chosen)(const lease *one, const void *user),
                const void *user);

/* A BoxSessionInfo with its status, and an array of them. */
cubby_value *lease_describe(lease *one);
cubby_value *leases_list(leases *table, const tenant *caller);

/* {limit, used, remaining}. With no `caller`, `used` counts all tenants. */
cubby_value *leases_capacity(leases *table, const tenant *caller);

#endif
