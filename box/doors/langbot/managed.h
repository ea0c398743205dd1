/* Managed processes, which LangBot uses for stdio MCP servers. Any thread; the calls block. */
#ifndef BOX_DOORS_LANGBOT_MANAGED_H
#define BOX_DOORS_LANGBOT_MANAGED_H

#include "box/doors/langbot/command.h"

#define MANAGED_DEFAULT_RUNNING 64
#define MANAGED_DEFAULT_ENDED 256

typedef struct managed_table managed_table;
typedef struct managed managed;

managed_table *managed_table_new(void);

/* Stops every process. Release them all first. */
void managed_table_free(managed_table *table);

/* How many may run at once, and how many that have ended are remembered. */
void managed_set_limits(managed_table *table, int64_t max_running, int64_t max_ended);

/* Starts a BoxManagedProcessSpec, in place of any with its id. */
int managed_start(managed_table *table, lease *owner, const cubby_value *spec, cubby_wait wait,
                  managed **held, cubby_error *error);

int managed_find(managed_table *table, const lease *owner, const char *id, managed **held,
                 cubby_error *error);

#define AUTO_MANAGED CUBBY_CLEANUP(managed_clear)
void managed_clear(managed **held);

/* Closes its input, sends SIGTERM, kills it after five seconds, and forgets it. */
void managed_stop(managed *one);

/* A BoxManagedProcessInfo; and {id: the same} for a lease's. */
cubby_value *managed_describe(managed *one);
cubby_value *managed_list(managed_table *table, const lease *owner);

/* Of one tenant, or with NULL of all. */
int64_t managed_count_running(managed_table *table, const tenant *caller);

/* What the one attached client has the use of. It outlasts a client, so no output is lost. */
typedef struct managed_stdio {
    process *process;
    uint64_t offset;     /* In its stdout. */
    cubby_buffer unsent; /* Read from there, but not yet a whole line that was sent. */
    size_t searched;     /* How much of that is known to hold no line's end. */
    bool skipping;       /* To the end of a line that is too long. */
} managed_stdio;

/* Waits for an earlier client to leave. CUBBY_EXISTS if it stays, or the process has ended. */
int managed_attach(managed *one, cubby_wait wait, managed_stdio **stdio, cubby_error *error);
void managed_detach(managed *one);

#endif
