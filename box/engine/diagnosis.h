/* Why bubblewrap could not make a box, and how to fix it. */
#ifndef BOX_ENGINE_DIAGNOSIS_H
#define BOX_ENGINE_DIAGNOSIS_H

#include <cubby/error.h>
#include <stdbool.h>

typedef struct machine_facts {
    bool no_user_namespaces; /* user.max_user_namespaces is 0. */
    bool privileged_only;    /* kernel.unprivileged_userns_clone is 0. */
    bool apparmor_restricts; /* kernel.apparmor_restrict_unprivileged_userns is 1. */
    bool apparmor_confines;  /* This process has an enforced profile. */
    bool seccomp_filters;    /* This process has a filter. */
} machine_facts;

machine_facts machine_facts_read(void);

/* Fails with CUBBY_UNAVAILABLE, given what the launch wrote to stderr. Pure. */
int diagnose(const machine_facts *facts, const char *complaint, cubby_error *error);

#endif
