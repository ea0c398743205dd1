/* Linked over `cubby chat`, this makes each of its turns an Agent run. */
#include "tools/host/internal.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

__typeof__(turn_configure) __real_turn_configure, __wrap_turn_configure;

void __wrap_turn_configure(host_turn *turn, const turn_settings *settings) {
    turn_settings changed = *settings;
    changed.kind = HOST_AGENT_RUN;
    __real_turn_configure(turn, &changed);
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
