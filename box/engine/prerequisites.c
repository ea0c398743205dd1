/* The things that every box's start needs, made once. */
#include "box/engine/etc.h"
#include "box/engine/filter.h"
#include "box/engine/internal.h"
#include "box/engine/program.h"

#include <limits.h>

#define MAX_FILTER_BYTES 32768 /* The kernel's limit. */

void toolkit_init(toolkit *toolkit) {
    *toolkit = (struct toolkit){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .cgroups = cgroups_none("--soft-limits is set"),
                                .bubblewrap = cubby_buffer_init(PATH_MAX),
                                .filter = cubby_buffer_init(MAX_FILTER_BYTES),
                                .init_fd = -1,
                                .etc_fd = -1};
}

static void files_clear(toolkit *toolkit) {
    cubby_buffer_clear(&toolkit->bubblewrap);
    cubby_buffer_clear(&toolkit->filter);
    cubby_fd_clear(&toolkit->init_fd);
    cubby_fd_clear(&toolkit->etc_fd);
}

void toolkit_clear(toolkit *toolkit) {
    files_clear(toolkit);
    cgroups_close(&toolkit->cgroups);
}

const cgroups *toolkit_cgroups(engine *engine) {
    toolkit *toolkit = &engine->toolkit;
    CUBBY_LOCK(&toolkit->lock);
    if (!toolkit->has_cgroups && !engine->settings.soft_limits) {
        toolkit->cgroups =
            cgroups_open_take(cgroup_home_open(), engine->settings.total_memory_bytes);
    }
    toolkit->has_cgroups = true;
    return &toolkit->cgroups;
}

int toolkit_prepare(engine *engine, cubby_error *error) {
    toolkit_cgroups(engine);
    toolkit *toolkit = &engine->toolkit;
    CUBBY_LOCK(&toolkit->lock);
    if (!toolkit->ready) {
        files_clear(toolkit);
        CUBBY_TRY(bubblewrap_find(&toolkit->bubblewrap, error));
        bool soft_memory = !cgroups_have(&toolkit->cgroups, CONTROLLER_MEMORY);
        CUBBY_TRY(filter_compile(soft_memory, false, &toolkit->filter, error));
        CUBBY_TRY(init_program_open(&toolkit->init_fd, error));
        CUBBY_TRY(etc_open(engine->state_fd, &toolkit->etc_fd, &toolkit->zone, error));
        toolkit->ready = true;
    }
    return 0;
}
