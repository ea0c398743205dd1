/* Cuts what a server sends into messages. It does no I/O, and how the bytes are split never changes
 * the result. One thread at a time. */
#ifndef TOOLS_BOT_MCP_STREAM_H
#define TOOLS_BOT_MCP_STREAM_H

#include <cubby/value.h>

#define MCP_MAX_MESSAGE_BYTES CUBBY_MAX_MESSAGE_BYTES

typedef enum mcp_framing {
    MCP_LINES,  /* Each line is a message. */
    MCP_BODY,   /* One of the next two, as its first byte shows. */
    MCP_WHOLE,  /* One JSON document. */
    MCP_EVENTS, /* Server-sent events. */
} mcp_framing;

typedef int mcp_stream_sink(void *user, cubby_text message, cubby_error *error);

typedef struct mcp_stream {
    mcp_framing framing;
    mcp_stream_sink *sink;
    void *user;
    cubby_value *last_id; /* Of the last whole event that had one. */
    int64_t retry_ms;     /* What the server asks for before a broken stream is taken up; or 0. */

    /* Private. */
    cubby_buffer line, data;
    cubby_value *id;
    char line_end;
} mcp_stream;

#define AUTO_MCP_STREAM CUBBY_CLEANUP(mcp_stream_clear)
mcp_stream mcp_stream_init(mcp_framing framing, mcp_stream_sink *sink, void *user);
void mcp_stream_clear(mcp_stream *self);

/* These fail if the sink does, or with CUBBY_TOO_LARGE. Stop at the first failure. */
int mcp_stream_feed(mcp_stream *self, cubby_text bytes, cubby_error *error);
int mcp_stream_end(mcp_stream *self, cubby_error *error);

#endif
