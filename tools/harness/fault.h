/* A scenario's faults and canned replies, as docs/testing.md has them. */
#ifndef TOOLS_HARNESS_FAULT_H
#define TOOLS_HARNESS_FAULT_H

#include "tools/host/host.h"

/* Answers the call as a fault whose placeholders are filled says. May block. */
int fault_apply(const cubby_value *fault, host_call *call, cubby_value **reply, cubby_error *error);

/* A misspelt action or a wrong `when` must not pass for a fault that was survived. CUBBY_INVALID
 * names the first of `faults` that is not itself an item of `applied`. */
int faults_check_applied(const cubby_value *faults, const cubby_value *applied, cubby_error *error);

#endif
