/* Finds the secrets in a server's settings, and keeps them out of what it says. Any thread.
 *
 * Secrets are an object, {TEXT: sure}. One that is sure is known by its name or its look, and is
 * hidden everywhere. Any other value might be a folder or a time zone, which a result must keep, so
 * it is hidden only in a failure's text. */
#ifndef TOOLS_BOT_MCP_SECRETS_H
#define TOOLS_BOT_MCP_SECRETS_H

#include <cubby/value.h>

/* Adds what may be secret in a value. `name` is its variable, header or flag, or is empty.
 * A NUL follows `value`. The path of a file that exists is no secret. */
void mcp_secrets_add(cubby_value *secrets, cubby_text name, cubby_text value);

/* `value`, with [hidden] for each sure secret in its strings, bytes and keys. */
cubby_value *mcp_secrets_hide(const cubby_value *secrets, const cubby_value *value);

/* A failure's text, with [hidden] for every secret. */
cubby_value *mcp_secrets_hide_all(const cubby_value *secrets, cubby_text text);

#endif
