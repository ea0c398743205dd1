/* One server, which every chat shares. A thread of its own connects, keeps the list of tools fresh,
 * and connects again after a failure, so that no turn has to. Any thread may call. */
#ifndef TOOLS_BOT_MCP_SERVER_H
#define TOOLS_BOT_MCP_SERVER_H

#include <cubby/value.h>
#include <cubby/wait.h>

typedef struct mcp_server mcp_server;

/* `settings` is one of mcp_settings, and is borrowed. NULL without memory. */
mcp_server *mcp_server_new(const cubby_value *settings);

/* Starts its thread, unless that was done. For `patience_ms` from now, mcp_server_look() waits for
 * the first try. With `is_trial` there is no second try, and nothing is logged. */
void mcp_server_start(mcp_server *self, int64_t patience_ms, bool is_trial);

/* Has it stop, and fails its calls. Does not block. */
void mcp_server_stop(mcp_server *self);

/* Stops it, and blocks until its thread and its processes have ended. */
void mcp_server_join(mcp_server *self);
void mcp_server_free(mcp_server *self);

/* {tools, instructions, unusable} while it is up: {name: a tool of tool.h}, a string, and a count
 * of the tools that were left out. Else {failure} with words for the operator, or {} as it starts.
 * None of it holds a secret. */
cubby_value *mcp_server_look(mcp_server *self, cubby_wait wait);

/* Whether its last list, which may be from before an outage, has a tool that is offered so. */
bool mcp_server_has_listed(mcp_server *self, const char *name);

/* Gives the result of `tools/call`; a refusal is one with `isError`. A failure's message is for
 * the model, and says if the call may have been carried out. */
int mcp_server_call(mcp_server *self, const char *name, const cubby_value *arguments,
                    cubby_wait wait, cubby_value **result, cubby_error *error);

#endif
