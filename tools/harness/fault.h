/* A scenario's faults and canned replies, as docs/testing.md has them. */
#ifndef TOOLS_HARNESS_FAULT_H
#define TOOLS_HARNESS_FAULT_H

#include "tools/host/host.h"

/* Answers the call as a fault whose placeholders are filled says. May block. */
int fault_apply(const cubby_value *fault, host_call *call, cubby_value **reply, cubby_error *error);

#endif
