/* A tool's result as text for a model. What is large, or is not text, becomes a file. */
#ifndef TOOLS_BOT_MCP_RESULT_H
#define TOOLS_BOT_MCP_RESULT_H

#include <cubby/value.h>

/* Stores a file under this name or one like it, and gives its path. */
typedef int mcp_saver(void *user, const char *name, cubby_text content, cubby_value **path,
                      cubby_error *error);

typedef struct mcp_result_options {
    const char *tool; /* What the files are named after. */
    const cubby_value *secrets;
    mcp_saver *save;
    void *user;
} mcp_result_options;

/* `result` is that of `tools/call`. The text says so if a file could not be stored. */
cubby_value *mcp_result_text(const cubby_value *result, const mcp_result_options *options);

#endif
