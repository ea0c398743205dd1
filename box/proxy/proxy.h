/* The egress proxy, a box's only way out. It knows nothing of the engine: it serves listening
 * sockets that were opened on a box's loopback, each under a policy. Any thread.
 *
 * A policy is {mode, allow, deny, rules, ceiling}:
 *   mode    "off", "public", or "list" (only `allow`)
 *   allow, deny   patterns: host, *.domain, IP, CIDR or ~regex, the first four with an optional
 *           :PORT. They never open a non-public address; only the operator's settings do.
 *   rules   [{name, enabled, match_hosts, match_paths, match_headers, env_vars,
 *           headers: [{name, type, value}]}], which add headers to HTTPS requests
 *   ceiling the operator's policy, for one that a client wrote: it must allow a host too, and it
 *           alone can open a port. Its rules are not used. */
#ifndef BOX_PROXY_PROXY_H
#define BOX_PROXY_PROXY_H

#include <cubby/value.h>

/* Where the init listens, inside a box. */
#define PROXY_PORT 3128

/* Where a box finds the roots that proxy_trust_bundle() gives. */
#define PROXY_TRUST_PATH "/run/cubby/ca-certificates.crt"

typedef struct proxy_settings {
    const cubby_value *allow_private; /* Patterns that may be reached though not public. */
    const cubby_value *ports;         /* Beside 80 and 443, as strings. */
    const char *upstream;             /* http://[USER:PASSWORD@]HOST:PORT */
    const char *extra_roots;          /* A PEM file of roots to trust beside the system's. */
    const char *pip_mirror;
    const char *npm_mirror;
} proxy_settings;

typedef struct proxy proxy;
typedef struct proxy_gate proxy_gate;

/* Names every bad setting, one a line. */
int proxy_settings_check(const proxy_settings *settings, cubby_error *error);

/* Checks the settings. Starts no thread and loads no key until they are needed. */
int proxy_new(const proxy_settings *settings, int state_fd, proxy **made, cubby_error *error);

/* Close the gates first. Blocks until their connections' threads have ended. */
void proxy_free(proxy *self);

/* Makes a policy from an operator's words: "off", "public", or patterns joined by commas. */
int proxy_policy_parse(const char *text, cubby_value **policy, cubby_error *error);

/* CUBBY_INVALID, naming the part, if a policy is malformed. NULL is off. */
int proxy_policy_check(const cubby_value *policy, cubby_error *error);
bool proxy_policy_is_off(const cubby_value *policy);

/* The variables, {NAME: text}, that point a process at the proxy; none for a policy that is off. */
cubby_value *proxy_environment(proxy *self, const cubby_value *policy);

/* A file, owned by the proxy, of the system's roots and ours. The engine shows it in each box at
 * PROXY_TRUST_PATH; it is filled when the first process needs it. */
int proxy_trust_bundle(proxy *self, int *fd, cubby_error *error);

/* Serves `listen_fd`, which came from a box, until the gate is closed. */
int proxy_gate_open_take(proxy *self, int listen_fd, const cubby_value *policy, proxy_gate **gate,
                         cubby_error *error);

/* Applies to new requests, and ends open connections that it no longer allows. */
int proxy_gate_set_policy(proxy_gate *gate, const cubby_value *policy, cubby_error *error);

/* How many requests the gate has refused. `last`, if not NULL, gets the newest reason: curl and
 * git show only the status of a refused CONNECT, so the engine adds it to a process's notice. */
uint64_t proxy_gate_denials(proxy_gate *gate, char *last, size_t size);

/* The same for allowed hosts that it could not resolve or reach. */
uint64_t proxy_gate_misses(proxy_gate *gate, char *last, size_t size);

/* Ends its connections. Does not block. */
void proxy_gate_close(proxy_gate *gate);

/* {allowed, denied, open_connections} */
cubby_value *proxy_counters(proxy *self);

#endif
