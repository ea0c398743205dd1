/* The things that every box's start needs, made once. */
#include "box/engine/etc.h"
#include "box/engine/filter.h"
#include "box/engine/internal.h"
#include "box/engine/program.h"

#include <limits.h>

#define MAX_FILTER_BYTES 32768 /* The kernel's limit. */

void prerequisites_init(prerequisites *prerequisites) {
    *prerequisites = (struct prerequisites){.lock = PTHREAD_MUTEX_INITIALIZER,
                                            .cgroups = cgroups_none("--soft-limits is set"),
                                            .bubblewrap = cubby_buffer_init(PATH_MAX),
                                            .filter = cubby_buffer_init(MAX_FILTER_BYTES),
                                            .init_fd = -1,
                                            .etc_fd = -1};
}

static void files_clear(prerequisites *prerequisites) {
    cubby_buffer_clear(&prerequisites->bubblewrap);
    cubby_buffer_clear(&prerequisites->filter);
    cubby_fd_clear(&prerequisites->init_fd);
    cubby_fd_clear(&prerequisites->etc_fd);
}

void prerequisites_clear(prerequisites *prerequisites) {
    files_clear(prerequisites);
    cgroups_close(&prerequisites->cgroups);
}

const cgroups *prerequisites_cgroups(engine *engine) {
    prerequisites *prerequisites = &engine->prerequisites;
    CUBBY_LOCK(&prerequisites->lock);
    if (!prerequisites->has_cgroups && !engine->settings.soft_limits) {
        prerequisites->cgroups =
            cgroups_open_take(cgroup_home_open(), engine->settings.total_memory_bytes);
    }
    prerequisites->has_cgroups = true;
    return &prerequisites->cgroups;
}

/* All that is kept in memory. Wants the prerequisites' lock. */
static int programs_prepare(prerequisites *prerequisites, cubby_error *error) {
    if (!prerequisites->ready) {
        files_clear(prerequisites);
        CUBBY_TRY(bubblewrap_find(&prerequisites->bubblewrap, error));
        bool soft_memory = !cgroups_have(&prerequisites->cgroups, CONTROLLER_MEMORY);
        CUBBY_TRY(filter_compile(soft_memory, false, &prerequisites->filter, error));
        CUBBY_TRY(init_program_open(&prerequisites->init_fd, error));
        prerequisites->ready = true;
    }
    return 0;
}

void engine_get_ready(engine *engine) {
    prerequisites_cgroups(engine);
    CUBBY_LOCK(&engine->prerequisites.lock);
    programs_prepare(&engine->prerequisites, NULL);
}

int prerequisites_prepare(engine *engine, cubby_error *error) {
    prerequisites_cgroups(engine);
    prerequisites *prerequisites = &engine->prerequisites;
    CUBBY_LOCK(&prerequisites->lock);
    CUBBY_TRY(programs_prepare(prerequisites, error));
    return prerequisites->etc_fd >= 0
               ? 0
               : etc_open(engine->state_fd, &prerequisites->etc_fd, &prerequisites->zone, error);
}
