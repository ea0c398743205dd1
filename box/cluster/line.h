/* An RPC connection to a replica that is dialled on first use, shared by its callers, and dialled
 * again once it has been lost. Any thread; the calls block. */
#ifndef BOX_CLUSTER_LINE_H
#define BOX_CLUSTER_LINE_H

#include "sdk/net/rpc.h"

#include <cubby/run.h>

/* How long a replica has to take a connection, or to answer a question, before it is down. */
#define LINE_PATIENCE_MS 5000

typedef struct line_use line_use;

/* Starts as all zeros. */
typedef struct line {
    pthread_mutex_t mutex;
    line_use *current;
    uint64_t dials;
    _Atomic uint64_t failures;
    cubby_error failure;
} line;

typedef struct line_plan {
    websocket_loop *loop;
    const char *address, *path;
    const cubby_value *headers;
    bool carry_codes;
    const cubby_value *greeting; /* {action, data}: the first call on a new connection, or NULL. */
} line_plan;

/* Finish all calls first. */
void line_clear(line *self);

/* A number that no other connection of this line has had, or 0 while it has none that is alive. */
uint64_t line_connection(line *self);

typedef struct line_call {
    line_use *use;
    rpc_call *call;
} line_call;

#define AUTO_LINE_CALL CUBBY_CLEANUP(line_call_clear)
void line_call_clear(line_call *started);

/* As rpc_call_start(). If it fails, nothing was sent. */
int line_call_start(line *self, const line_plan *plan, const char *action, const cubby_value *data,
                    const cubby_value *context, cubby_wait wait, line_call *started,
                    cubby_error *error);

#endif
