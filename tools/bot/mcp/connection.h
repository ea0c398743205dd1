/* One connection to a server: a process that it starts, or a session at a URL. It speaks both the
 * revisions that begin with `initialize` and the stateless one. Requests may come from several
 * threads at once, and block. An error may quote the server, and so hold a secret. */
#ifndef TOOLS_BOT_MCP_CONNECTION_H
#define TOOLS_BOT_MCP_CONNECTION_H

#include <cubby/value.h>
#include <cubby/wait.h>

typedef struct mcp_connection mcp_connection;

typedef enum mcp_news {
    MCP_TOOLS_CHANGED, /* Or they may have. */
    MCP_BROKEN,        /* Every request now fails. */
    MCP_EXPIRED,       /* The server no longer knows the session. */
} mcp_news;

/* Called on any thread, with no lock held, and must be quick. */
typedef void mcp_observer(void *user, mcp_news news);

/* `server` is one of mcp_settings, and is borrowed. Close what this gives after a failure too. */
int mcp_connection_open(const cubby_value *server, mcp_observer *observe, void *user,
                        cubby_wait wait, mcp_connection **opened, cubby_error *error);

/* Ends the server's process, or the session. No request may be running. Gives the end of what the
 * process wrote to stderr, as a string. NULL is fine. */
cubby_value *mcp_connection_close(mcp_connection *self);

/* What the server said of itself: {capabilities, instructions?}. */
const cubby_value *mcp_connection_greeting(const mcp_connection *self);

/* Fails every request, now and later, with these words, unless it has broken before. */
void mcp_connection_break(mcp_connection *self, const char *why);

/* Fails if it has broken. */
int mcp_connection_check(mcp_connection *self, cubby_error *error);

typedef struct mcp_request {
    const char *method;
    const cubby_value *params;   /* May be NULL. */
    const cubby_value *mirrored; /* {NAME: text} for Mcp-Param-NAME headers. May be NULL. */

    /* Filled on a failure. */
    bool may_have_run; /* It was sent, and no answer came. */
    bool expired;      /* It was refused for its session. */
} mcp_request;

/* CUBBY_REMOTE if the server refused; `result` may then be its whole message. A request whose wait
 * ends is cancelled. */
int mcp_connection_ask(mcp_connection *self, mcp_request *request, cubby_wait wait,
                       cubby_value **result, cubby_error *error);

#endif
