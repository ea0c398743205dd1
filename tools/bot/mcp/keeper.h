/* The process between this one and a stdio server. It is this program, started under another name.
 * When its tie closes, as it does even after kill -9, it ends the server and all that the server
 * started.
 *
 * The tie is a socket. {command, env, cwd} comes in as JSON, and a few words on how the server
 * ended go back. The keeper's standard streams become the server's. */
#ifndef TOOLS_BOT_MCP_KEEPER_H
#define TOOLS_BOT_MCP_KEEPER_H

#define MCP_KEEPER_NAME "mcp-keeper"
#define MCP_KEEPER_TIE_FD 3

/* Start it in a session of its own, with every signal blocked. */
int mcp_keeper_main(void);

#endif
