/* Hard limits, by cgroups v2 or v1. An engine makes one group beneath its own, for the budget of
 * all boxes, and in it one for each warm box. Any thread. */
#ifndef BOX_ENGINE_CGROUP_H
#define BOX_ENGINE_CGROUP_H

#include "box/engine/cgroup_home.h"
#include "box/engine/plan.h"
#include "box/engine/spec.h"

typedef struct cgroups {
    cgroup_home home;
    int group_fds[CONTROLLER_COUNT]; /* The engine's group, or -1 where the limit is soft. */
    char name[32];
    char obstacle[256]; /* Why a limit is soft. */
} cgroups;

/* With every limit soft. */
cgroups cgroups_none(const char *obstacle);

/* Takes what can be had in `home`, and removes the groups that dead engines left there. */
cgroups cgroups_open_take(cgroup_home home, int64_t total_memory_bytes);
void cgroups_close(cgroups *cgroups);

bool cgroups_have(const cgroups *cgroups, controller controller);

int cgroup_make(const cgroups *cgroups, const char *id, const box_limits *limits,
                cubby_error *error);
void cgroup_remove(const cgroups *cgroups, const char *id);

/* Has the launch enter the box's group. */
int cgroup_plan_entry(const cgroups *cgroups, const char *id, plan *plan, cubby_error *error);

/* Since the group was made. */
typedef struct cgroup_events {
    int64_t memory_kills;
    bool own_memory_limit; /* It has reached its own limit, not only that of all boxes. */
    int64_t refused_forks;
} cgroup_events;
cgroup_events cgroup_events_read(const cgroups *cgroups, const char *id);

/* The CPU time used since the group was made, or -1 if no group of the box counts that. */
int64_t cgroup_cpu_ms(const cgroups *cgroups, const char *id);

/* For how long its CPU limit has held it back. */
int64_t cgroup_throttled_ms(const cgroups *cgroups, const char *id);

#endif
