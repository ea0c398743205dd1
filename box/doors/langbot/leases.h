/* LangBot's sessions, and its tenants' generations. A session is in memory only, and is forgotten
 * when it has been idle; its box, with the files, lasts. Any thread. */
#ifndef BOX_DOORS_LANGBOT_LEASES_H
#define BOX_DOORS_LANGBOT_LEASES_H

#include "box/doors/langbot/workspace.h"

#include <sys/queue.h>

#define SESSION_TTL_SECONDS 300
#define SESSIONS_DEFAULT_LIMIT 64

typedef struct sessions sessions;

typedef enum session_state {
    SESSION_OPENING,
    SESSION_OPEN,
    SESSION_CLOSING,
    SESSION_CLOSED,
} session_state;

typedef struct session {
    /* Constant. */
    sessions *table;
    uint64_t serial;
    tenant tenant;
    char id[WIRE_ID_SIZE];
    cubby_value *settings;
    cubby_value *first_mounts; /* The `extra_mounts` that it was opened with. */
    box *box;
    workspace *workspace;
    int64_t created_at_ms;

    /* The table's. */
    TAILQ_ENTRY(session) link;
    session_state state;
    size_t users, commands;
    int64_t used_at_ms;
} session;

/* `network` is the policy that LangBot's `on` stands for. All are borrowed. */
sessions *sessions_new(engine *boxes, const workspace_context *workspaces,
                       const cubby_value *network);
void sessions_free(sessions *table);

void sessions_set_limit(sessions *table, int64_t max_sessions);

/* Refuses a generation that is past. With `advance`, a later one ends the tenant's sessions;
 * without, it is refused too. */
int sessions_fence(sessions *table, const tenant *caller, bool advance, cubby_error *error);

/* Finds or opens the session that a BoxSpec names. It is not forgotten while it is held. */
int session_open(sessions *table, const tenant *caller, const cubby_value *spec, cubby_wait wait,
                 session **held, cubby_error *error);

/* The same for an open one, named by the `session_id` in `data`. */
int session_find(sessions *table, const tenant *caller, const cubby_value *data, session **held,
                 cubby_error *error);

session *session_hold(session *one);
#define AUTO_SESSION CUBBY_CLEANUP(session_clear)
void session_clear(session **held);

/* Around each command. If LangBot's limit of sessions is at work already, a chat waits up to 50 s
 * for one of them to finish. */
int session_begin_command(session *one, cubby_wait wait, cubby_error *error);
void session_end_command(session *one);

/* Fails if the session has been ended. */
int session_check(session *one, cubby_error *error);

/* Stop the boxes, keeping their files. They block. A NULL `chosen` takes every session. */
void session_end(session *one);
void sessions_end(sessions *table, bool (*chosen)(const session *one, const void *user),
                  const void *user);

/* A BoxSessionInfo with its status, and an array of them. */
cubby_value *session_describe(session *one);
cubby_value *sessions_list(sessions *table, const tenant *caller);

/* {limit, used, remaining}. With no `caller`, `used` counts all tenants. */
cubby_value *sessions_capacity(sessions *table, const tenant *caller);

#endif
