/* Makes, reads and removes the groups. An engine holds a lock on its group, which is how the next
 * one tells a leftover from a neighbour. */
#include "box/engine/cgroup.h"

#include "box/init/census.h"

#include <cubby/encoding.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define PREFIX "cubby-boxes-"
#define CPU_PERIOD_US 100000
#define CPU_PERIOD_TEXT "100000" /* The kernel's default, so v1 needs no telling. */

static int folder_open(int parent_fd, const char *name) {
    return openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool number_write(int group_fd, const char *file, int64_t number, const char *suffix) {
    char text[64];
    snprintf(text, sizeof text, "%lld%s", (long long)number, suffix);
    return kernel_file_write(group_fd, file, text);
}

/* The swap files are missing where swap is not accounted. */
static bool memory_limit(const cgroups *cgroups, int group_fd, int64_t bytes) {
    if (cgroups->home.unified) {
        number_write(group_fd, "memory.swap.max", 0, "");
        return number_write(group_fd, "memory.max", bytes, "");
    }
    bool set = number_write(group_fd, "memory.limit_in_bytes", bytes, "");
    if (set) {
        number_write(group_fd, "memory.memsw.limit_in_bytes", bytes, "");
    }
    return set;
}

static bool limit_set(const cgroups *cgroups, controller controller, int group_fd,
                      const box_limits *limits) {
    if (controller == CONTROLLER_MEMORY) {
        return memory_limit(cgroups, group_fd, limits->memory_bytes);
    }
    if (controller == CONTROLLER_PIDS) {
        return number_write(group_fd, "pids.max", limits->max_processes, "");
    }
    int64_t quota_us = limits->cpu_percent * CPU_PERIOD_US / 100;
    if (cgroups->home.unified) {
        return number_write(group_fd, "cpu.max", quota_us, " " CPU_PERIOD_TEXT);
    }
    /* v1 refuses a quota above an ancestor's, which then binds the box anyway. */
    return number_write(group_fd, "cpu.cfs_quota_us", quota_us, "") || errno == EINVAL;
}

static int is_folder(const struct dirent *item) {
    return item->d_type == DT_DIR && item->d_name[0] != '.';
}

static void folders_visit(int parent_fd, void (*visit)(int parent_fd, const char *name)) {
    CUBBY_AUTO_FREE struct dirent **items = NULL;
    int count = scandirat(parent_fd, ".", &items, is_folder, NULL);
    for (int i = 0; i < count; i++) {
        visit(parent_fd, items[i]->d_name);
        free(items[i]);
    }
}

static void folder_remove(int parent_fd, const char *name) {
    unlinkat(parent_fd, name, AT_REMOVEDIR);
}

/* An engine makes its group again if it is removed before it is locked, so a lock on the old one
 * says nothing about the name. */
static bool is_still_named(int group_fd, int home_fd, const char *name) {
    struct stat held, named;
    return fstat(group_fd, &held) == 0 && fstatat(home_fd, name, &named, 0) == 0 &&
           held.st_ino == named.st_ino;
}

static void leftover_remove(int home_fd, const char *name) {
    if (cubby_text_starts_with(cubby_text_of(name), PREFIX)) {
        CUBBY_AUTO_CLOSE int group = folder_open(home_fd, name);
        if (flock(group, LOCK_EX | LOCK_NB) == 0 && is_still_named(group, home_fd, name)) {
            folders_visit(group, folder_remove);
            folder_remove(home_fd, name);
        }
    }
}

/* Another engine may take a group for a leftover before it is locked, so this can need retries. */
static int group_claim(const cgroups *cgroups, controller controller) {
    int home_fd = cgroups->home.fds[controller];
    for (int attempt = 0; attempt < 8; attempt++) {
        if (mkdirat(home_fd, cgroups->name, 0755) < 0 && errno != EEXIST) {
            return -1;
        }
        CUBBY_AUTO_CLOSE int group = folder_open(home_fd, cgroups->name);
        if (flock(group, LOCK_SH) == 0 && faccessat(home_fd, cgroups->name, F_OK, 0) == 0) {
            return cubby_fd_move(&group);
        }
    }
    return -1;
}

static bool controller_open(cgroups *cgroups, controller controller, int64_t total_memory_bytes) {
    folders_visit(cgroups->home.fds[controller], leftover_remove);
    CUBBY_AUTO_CLOSE int group = group_claim(cgroups, controller);
    if (group < 0 || (cgroups->home.unified && !cgroup_delegate(group, controller))) {
        return false;
    }
    if (controller == CONTROLLER_MEMORY && !memory_limit(cgroups, group, total_memory_bytes)) {
        return false;
    }
    if (controller == CONTROLLER_CPU &&
        faccessat(group, cgroups->home.unified ? "cpu.max" : "cpu.cfs_quota_us", F_OK, 0) < 0) {
        return false;
    }
    cgroups->group_fds[controller] = cubby_fd_move(&group);
    return true;
}

cgroups cgroups_none(const char *obstacle) {
    cgroups none = {.home.fds = {-1, -1, -1}, .group_fds = {-1, -1, -1}, .name = PREFIX};
    snprintf(none.obstacle, sizeof none.obstacle, "%s", obstacle);
    return none;
}

cgroups cgroups_open_take(cgroup_home home, int64_t total_memory_bytes) {
    cgroups made = cgroups_none(home.obstacle ? home.obstacle : "");
    made.home = home;
    cubby_random_hex(made.name + strlen(PREFIX), 13);
    for (controller i = 0; i < CONTROLLER_COUNT; i++) {
        bool offered = home.fds[i] >= 0;
        if ((offered && controller_open(&made, i, total_memory_bytes)) || made.obstacle[0]) {
            continue;
        }
        snprintf(made.obstacle, sizeof made.obstacle, "cannot make a %s cgroup: %s",
                 controller_names[i],
                 offered ? strerror(errno) : "the controller is not delegated to this process");
    }
    return made;
}

void cgroups_close(cgroups *cgroups) {
    for (controller i = 0; i < CONTROLLER_COUNT; i++) {
        if (cgroups_have(cgroups, i)) {
            folders_visit(cgroups->group_fds[i], folder_remove);
        }
        if (cgroups->home.fds[i] >= 0) {
            folder_remove(cgroups->home.fds[i], cgroups->name);
        }
        cubby_fd_clear(&cgroups->group_fds[i]);
        cubby_fd_clear(&cgroups->home.fds[i]);
    }
}

bool cgroups_have(const cgroups *cgroups, controller controller) {
    return cgroups->group_fds[controller] >= 0;
}

int cgroup_make(const cgroups *cgroups, const char *id, const box_limits *limits,
                cubby_error *error) {
    for (controller i = 0; i < CONTROLLER_COUNT; i++) {
        if (!cgroups_have(cgroups, i)) {
            continue;
        }
        bool made = mkdirat(cgroups->group_fds[i], id, 0755) == 0 || errno == EEXIST;
        CUBBY_AUTO_CLOSE int group = made ? folder_open(cgroups->group_fds[i], id) : -1;
        if (group < 0 || !limit_set(cgroups, i, group, limits)) {
            return cubby_fail_errno(error, "cannot set the box's %s limit in its cgroup",
                                    controller_names[i]);
        }
    }
    return 0;
}

void cgroup_remove(const cgroups *cgroups, const char *id) {
    for (controller i = 0; i < CONTROLLER_COUNT; i++) {
        if (cgroups_have(cgroups, i)) {
            folder_remove(cgroups->group_fds[i], id);
        }
    }
}

int cgroup_plan_entry(const cgroups *cgroups, const char *id, plan *plan, cubby_error *error) {
    for (controller i = 0; i < CONTROLLER_COUNT; i++) {
        if (!cgroups_have(cgroups, i)) {
            continue;
        }
        CUBBY_AUTO_CLOSE int group = folder_open(cgroups->group_fds[i], id);
        int entry = cgroups->home.unified ? cubby_fd_move(&group)
                                          : openat(group, "tasks", O_WRONLY | O_CLOEXEC);
        if (entry < 0) {
            return cubby_fail_errno(error, "cannot open the box's %s cgroup", controller_names[i]);
        }
        if (cgroups->home.unified) {
            plan->cgroup = plan_fd_take(plan, entry);
            return 0;
        }
        cubby_array_push_take(plan->join, cubby_int(plan_fd_take(plan, entry)));
    }
    return 0;
}

static void memory_events_read(const cgroups *cgroups, int group, cgroup_events *events) {
    bool unified = cgroups->home.unified;
    events->memory_kills =
        kernel_file_number(group, unified ? "memory.events" : "memory.oom_control", "oom_kill ");
    if (events->memory_kills > 0 && unified) {
        events->own_memory_limit = kernel_file_number(group, "memory.events", "oom ") > 0;
    } else if (events->memory_kills > 0) {
        events->own_memory_limit = kernel_file_number(group, "memory.max_usage_in_bytes", "") >=
                                   kernel_file_number(group, "memory.limit_in_bytes", "") / 50 * 49;
    }
}

cgroup_events cgroup_events_read(const cgroups *cgroups, const char *id) {
    cgroup_events events = {0};
    if (cgroups_have(cgroups, CONTROLLER_MEMORY)) {
        CUBBY_AUTO_CLOSE int group = folder_open(cgroups->group_fds[CONTROLLER_MEMORY], id);
        memory_events_read(cgroups, group, &events);
    }
    if (cgroups_have(cgroups, CONTROLLER_PIDS)) {
        CUBBY_AUTO_CLOSE int group = folder_open(cgroups->group_fds[CONTROLLER_PIDS], id);
        events.refused_forks = kernel_file_number(group, "pids.events", "max ");
    }
    return events;
}

/* In v2 every group counts it. In v1 that is cpuacct's job, which is often mounted with cpu. */
int64_t cgroup_cpu_ms(const cgroups *cgroups, const char *id) {
    bool unified = cgroups->home.unified;
    char path[64], text[1024];
    snprintf(path, sizeof path, "%s/%s", id, unified ? "cpu.stat" : "cpuacct.usage");
    for (controller i = 0; i < CONTROLLER_COUNT; i++) {
        if (cgroups_have(cgroups, i) &&
            kernel_file_read(cgroups->group_fds[i], path, text, sizeof text)) {
            return unified ? kernel_text_number(text, "usage_usec ") / 1000
                           : kernel_text_number(text, "") / 1000000;
        }
    }
    return -1;
}

int64_t cgroup_throttled_ms(const cgroups *cgroups, const char *id) {
    char path[64];
    snprintf(path, sizeof path, "%s/cpu.stat", id);
    int parent = cgroups->group_fds[CONTROLLER_CPU];
    return cgroups->home.unified ? kernel_file_number(parent, path, "throttled_usec ") / 1000
                                 : kernel_file_number(parent, path, "throttled_time ") / 1000000;
}
