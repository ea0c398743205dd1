/* Linked over `cubby chat`, this makes each of its turns an Agent run. */
#include "tools/host/host.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

__typeof__(host_turn_start) __real_host_turn_start, __wrap_host_turn_start;

int __wrap_host_turn_start(host *host, const host_message *message, host_turn **turn,
                           cubby_error *error) {
    host_message changed = *message;
    changed.kind = HOST_AGENT_RUN;
    return __real_host_turn_start(host, &changed, turn, error);
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
