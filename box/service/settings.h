/* What an operator can set on the service and its doors. Borrowed while the service is open. */
#ifndef BOX_SERVICE_SETTINGS_H
#define BOX_SERVICE_SETTINGS_H

#include "box/cluster/cluster.h"
#include "box/engine/settings.h"

#define SERVICE_MAX_DOORS 16

typedef struct service_settings {
    engine_settings engine;
    cluster_settings cluster;

    /* What it mounts, ending in NULL. A request goes to the first with a route that fits. */
    const struct door *const *doors;

    const char *listen;           /* HOST:PORT or unix:PATH. */
    const cubby_value *network;   /* The proxy policy of a box whose client asks to be online. */
    const cubby_value *variables; /* {NAME: text} for the boxes of MCP clients. May be NULL. */

    int64_t max_connections;   /* That have shown a token. */
    int64_t max_calls;         /* In flight on one connection. */
    int64_t max_reply_bytes;   /* The largest RPC message that a client takes. */
    int64_t client_timeout_ms; /* For a request's head, and for each stall in HTTP after it. */
    int64_t drain_ms;
    int64_t audit_bytes; /* On disk. 0 keeps no audit log. */

    /* For LangBot's door. */
    cubby_value *mount_roots; /* An array of paths, or NULL. */
    bool shared_workspace;

    /* For OpenEnv's door. */
    const char *bundled_environments; /* The folder that holds them, or NULL. */
    cubby_value *environments;        /* An array of further folders, or NULL. */
    int64_t max_episodes;
} service_settings;

service_settings service_settings_default(void);

#endif
