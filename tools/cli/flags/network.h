/* What `cubby chat`, `serve` and `mcp` make of --network and --network-rules. */
#ifndef TOOLS_CLI_FLAGS_NETWORK_H
#define TOOLS_CLI_FLAGS_NETWORK_H

#include <cubby/value.h>

#define NETWORK_RULES_HELP "A JSON file of headers that the proxy adds to HTTPS requests"

/* Makes a proxy policy from the flags' values, either of which may be NULL. */
int network_flags_policy(const char *network, const char *rules_path, cubby_value **policy,
                         cubby_error *error);

#endif
