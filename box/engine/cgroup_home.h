/* Finds the cgroups that this process is in, which are the only place where it makes others. */
#ifndef BOX_ENGINE_CGROUP_HOME_H
#define BOX_ENGINE_CGROUP_HOME_H

#include <stdbool.h>

typedef enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_CPU,
    CONTROLLER_COUNT,
} controller;

extern const char *const controller_names[CONTROLLER_COUNT];

typedef struct cgroup_home {
    bool unified;              /* v2, where the folders are one and the same. */
    int fds[CONTROLLER_COUNT]; /* -1 for a controller that groups made here would not have. */
    const char *obstacle;      /* Why, or NULL. */
} cgroup_home;

/* On v2 a group with a process in it cannot have limited children. So this process, if it is alone
 * in its group, moves into a leaf of it, where it stays. */
cgroup_home cgroup_home_open(void);

/* Gives a v2 group's children one controller. */
bool cgroup_delegate(int group_fd, controller controller);

#endif
