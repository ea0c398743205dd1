/* What a box sees: bubblewrap's arguments, and the descriptors that they name. */
#ifndef BOX_ENGINE_PLAN_H
#define BOX_ENGINE_PLAN_H

#include "box/engine/sizing.h"
#include "box/init/wire.h"
#include "system/shared_folder.h"

#define BOX_HOST_NAME "box"
#define BOX_HOSTS "127.0.0.1 localhost " BOX_HOST_NAME "\n::1 localhost\n"

/* Where a box on an image finds the /etc that other boxes have. */
#define IMAGE_OUR_ETC "/run/cubby/etc"

/* And the machine's time zones, which few images have. TZDIR names it, and musl looks there. */
#define IMAGE_ZONES "/share/zoneinfo"

#define MAX_MOUNTS 64 /* For a box, and again for a process. */
#define MAX_BOX_FOLDERS (MAX_SHARED_FOLDERS + MAX_SKILL_FOLDERS)
#define MAX_PLAN_MOUNTS (2 * MAX_MOUNTS + MAX_BOX_FOLDERS + 2)

/* The parts of a LAUNCH message. */
typedef struct plan {
    cubby_value *argv, *stage, *join;
    int cgroup;
    int64_t resident_bytes;
    int fds[WIRE_MAX_FDS];
    size_t fd_count;
    bool failed; /* A descriptor was missing. */
    int root_fd; /* Borrowed: the box's own root folder, or -1. */
    int root_errno;
    bool has_zones;    /* At IMAGE_ZONES. */
    bool fixed_mounts; /* What the machine mounts later stays out of the box. */
} plan;

#define AUTO_PLAN CUBBY_CLEANUP(plan_clear)
plan plan_init(void);
void plan_clear(plan *plan);

/* Returns the number that `fd` will have in the launch. */
int plan_fd_take(plan *plan, int fd);

/* Descriptors are borrowed. */
typedef struct plan_sources {
    const char *bubblewrap;
    int init_fd;
    cubby_text filter;
    int etc_fd, trust_fd;
    int workspace_fd, home_fd, tmp_fd;
    int image_fd;        /* -1 for the machine's own system. */
    int layer_fd;        /* Holds `upper` and `work`. -1 leaves the image read-only. */
    bool layer_is_taken; /* Another sandbox writes it, so this one only reads it. */
    int root_fd;         /* With no image: the box's own /, or -1. Nothing may be using it. */
    int64_t shared_memory_bytes;
    box_size size;
    const box_mount *mounts; /* Of two at one path, the later wins. */
    size_t mount_count;
} plan_sources;

int plan_make(plan *plan, const plan_sources *sources, cubby_error *error);

/* CUBBY_INVALID unless there are few enough, each with a plain absolute path. */
int mounts_check(const box_mount *mounts, size_t count, cubby_error *error);

bool folder_is_empty(int parent_fd, const char *name);

#endif
