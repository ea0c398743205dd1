/* What an operator can set on the engine. Strings and values are borrowed while it is open. */
#ifndef BOX_ENGINE_SETTINGS_H
#define BOX_ENGINE_SETTINGS_H

#include "box/proxy/proxy.h"

#include <sys/types.h>

struct box_key;

/* Workspaces are kept, and only boxes with nothing to lose expire. With 0, none does. */
#define RETENTION_UNSET (-1)

typedef struct engine_settings {
    const char *state_dir;
    const char *box_user; /* For a root engine; NULL picks an unused uid. */

    /* For each box: the defaults and, but for the two lifetimes, the ceilings. */
    int64_t memory_bytes;
    int64_t max_processes;
    int64_t cpu_percent; /* Of one core. */
    int64_t disk_bytes;
    int64_t max_files;
    int64_t idle_stop_ms;
    int64_t retention_ms;

    /* For all boxes together. */
    int64_t max_boxes;
    int64_t max_warm_boxes;
    int64_t total_memory_bytes;
    int64_t min_free_disk_bytes;

    int64_t max_file_bytes; /* Of a file between a chat and a box, either way. */

    bool soft_limits; /* Use no cgroups, even where they can be had. */

    proxy_settings proxy;

    /* Told of each process start and end, and each box made, stopped or deleted, as
     * {event, box: {id, door, tenant, name}, ...}; never of a variable's value. May be NULL.
     * Called from any thread, the engine's own too, so it must be quick and leave the engine be. */
    void (*audit)(void *user, const cubby_value *record);
    void *audit_user;

    /* For names that other engines share. These bracket making a box that is not ephemeral, and
     * renaming one; a failed claim fails that call. They may block, and look boxes up. May be NULL.
     */
    int (*claim_name)(void *user, const struct box_key *key, cubby_error *error);
    void (*release_name)(void *user, const struct box_key *key);
    void *name_user;
} engine_settings;

engine_settings engine_settings_default(void);

/* CUBBY_INVALID, naming every setting that is out of range by its flag. */
int engine_settings_check(const engine_settings *settings, cubby_error *error);

#endif
