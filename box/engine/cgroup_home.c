/* From /proc/self/cgroup and /proc/self/mountinfo to open folders. */
#include "box/engine/cgroup_home.h"

#include "box/engine/engine.h"
#include "box/init/census.h"
#include "sdk/core/file.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define LEAF "cubby-service"
#define MAX_TABLE_BYTES ((size_t)16 << 20)

const char *const controller_names[CONTROLLER_COUNT] = {"memory", "pids", "cpu"};

/* Words are parted by commas or white space. */
static bool list_has(const char *list, const char *word) {
    for (size_t size; *list; list += size + (list[size] != '\0')) {
        size = strcspn(list, ", \n");
        if (cubby_text_equals((cubby_text){list, size}, word)) {
            return true;
        }
    }
    return false;
}

/* Our group's path in the hierarchy with the v1 controller `name`, or in v2's for NULL. */
static char *own_path(const char *groups, const char *name) {
    CUBBY_AUTO_FREE char *copy = strdup(groups);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *names = strsep(&line, ":");
        if (line && (name ? list_has(names, name) : names[0] == '\0')) {
            return strdup(line);
        }
    }
    return NULL;
}

static int own_group_open(const char *groups, const char *mounts, const char *name) {
    CUBBY_AUTO_FREE char *path = own_path(groups, name);
    CUBBY_AUTO_FREE char *copy = path ? strdup(mounts) : NULL;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        const char *kind = strstr(line, name ? " - cgroup " : " - cgroup2 ");
        char root[1024], place[1024], folder[PATH_MAX];
        if (!kind || (name && !list_has(strrchr(kind, ' '), name)) ||
            sscanf(line, "%*s %*s %*s %1023s %1023s", root, place) != 2) {
            continue;
        }
        size_t skipped = strcmp(root, "/") == 0 ? 0 : strlen(root);
        if (strncmp(path, root, skipped) != 0 || strstr(path, "/..")) {
            continue;
        }
        bool in_leaf = !name && cubby_text_ends_with(cubby_text_of(path), "/" LEAF);
        snprintf(folder, sizeof folder, "%s%s%s", place, path + skipped, in_leaf ? "/.." : "");
        return open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    return -1;
}

bool cgroup_delegate(int group_fd, controller controller) {
    char change[16];
    snprintf(change, sizeof change, "+%s", controller_names[controller]);
    return kernel_file_write(group_fd, "cgroup.subtree_control", change);
}

/* Returns what is in the way, or NULL. */
static const char *group_vacate(int group_fd) {
    char members[64], only_us[32];
    snprintf(only_us, sizeof only_us, "%d\n", getpid());
    kernel_file_read(group_fd, "cgroup.procs", members, sizeof members);
    bool is_root = faccessat(group_fd, "cgroup.type", F_OK, 0) < 0;
    if (is_root || members[0] == '\0') {
        return NULL;
    }
    if (strcmp(members, only_us) != 0) {
        return "other processes share this one's cgroup";
    }
    mkdirat(group_fd, LEAF, 0755);
    return kernel_file_write(group_fd, LEAF "/cgroup.procs", "0")
               ? NULL
               : "this process may not change its cgroup";
}

static void unified_open(cgroup_home *home, const char *groups, const char *mounts) {
    CUBBY_AUTO_CLOSE int group = own_group_open(groups, mounts, NULL);
    char offered[256];
    if (!kernel_file_read(group, "cgroup.controllers", offered, sizeof offered)) {
        home->obstacle = "no cgroup file system is mounted";
        return;
    }
    home->unified = true;
    if (!list_has(offered, "memory") && !list_has(offered, "pids") && !list_has(offered, "cpu")) {
        return;
    }
    home->obstacle = group_vacate(group);
    for (controller i = 0; !home->obstacle && i < CONTROLLER_COUNT; i++) {
        if (cgroup_delegate(group, i)) {
            home->fds[i] = openat(group, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        }
    }
}

cgroup_home cgroup_home_open(void) {
    cgroup_home home = {.fds = {-1, -1, -1}};
    CUBBY_AUTO_BUFFER cubby_buffer groups = cubby_buffer_init(MAX_TABLE_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer mounts = cubby_buffer_init(MAX_TABLE_BYTES);
    file_read(AT_FDCWD, "/proc/self/cgroup", &groups, NULL);
    file_read(AT_FDCWD, "/proc/self/mountinfo", &mounts, NULL);
    const char *group_lines = cubby_buffer_text(&groups).data;
    const char *mount_lines = cubby_buffer_text(&mounts).data;
    bool found = false;
    for (controller i = 0; i < CONTROLLER_COUNT; i++) {
        home.fds[i] = own_group_open(group_lines, mount_lines, controller_names[i]);
        found |= home.fds[i] >= 0;
    }
    if (!found) {
        unified_open(&home, group_lines, mount_lines);
    }
    return home;
}

void engine_make_way(void) {
    /* v1 has no such rule, and asking for one's groups waits while the kernel removes others. */
    struct statfs memory;
    if (statfs("/sys/fs/cgroup/memory", &memory) == 0 && memory.f_type == CGROUP_SUPER_MAGIC) {
        return;
    }
    cgroup_home home = cgroup_home_open();
    for (size_t i = 0; i < CUBBY_COUNT(home.fds); i++) {
        cubby_fd_clear(&home.fds[i]);
    }
}
