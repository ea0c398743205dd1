/* Turns, and the boxes that episodes are made of. */
#include "box/episode/pool.h"

#include "box/engine/engine.h"
#include "box/tree/tree.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <sched.h>

#define TURNS_PER_CORE 2
#define DELETE_MS 5000 /* What is left by then goes in the background. */

struct episode_pool_waiter {
    TAILQ_ENTRY(episode_pool_waiter) link;
    pthread_cond_t called;
    bool has_turn;
};

void episode_pool_init(episode_pool *self, engine *engine, const environment_set *environments,
                       const char *door) {
    cpu_set_t cores;
    long count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    *self = (episode_pool){engine, environments, door, .mutex = PTHREAD_MUTEX_INITIALIZER,
                           .free_turns = count * TURNS_PER_CORE};
    TAILQ_INIT(&self->waiting);
}

int episode_pool_enter(episode_pool *self, cubby_wait wait, episode_pool **entered,
                       cubby_error *error) {
    CUBBY_LOCK(&self->mutex);
    struct episode_pool_waiter waiter = {.called = PTHREAD_COND_INITIALIZER,
                                         .has_turn = self->free_turns > 0};
    self->free_turns -= waiter.has_turn;
    TAILQ_INSERT_TAIL(&self->waiting, &waiter, link);
    int result = 0;
    while (!waiter.has_turn && result == 0) {
        result = cubby_wait_cond(wait, &waiter.called, &self->mutex, "a turn at grading", error);
    }
    TAILQ_REMOVE(&self->waiting, &waiter, link);
    *entered = waiter.has_turn ? self : NULL;
    return waiter.has_turn ? 0 : result;
}

void episode_pool_leave(episode_pool **entered) {
    episode_pool *self = CUBBY_MOVE(*entered);
    if (!self) {
        return;
    }
    CUBBY_LOCK(&self->mutex);
    struct episode_pool_waiter *next;
    TAILQ_FOREACH(next, &self->waiting, link) {
        if (!next->has_turn) {
            next->has_turn = true;
            pthread_cond_signal(&next->called);
            return;
        }
    }
    self->free_turns++;
}

/* Boxes see the machine's /usr, where an installation keeps its environments. */
static int mounts_set(const episode_pool *self, const environment *environment,
                      const episode_pool_box *made, cubby_error *error) {
    static const char *const shared[] = {"/usr/", "/bin/", "/sbin/", "/lib/", "/lib32/", "/lib64/"};
    box_mount mounts[1 + MAX_ENVIRONMENTS] = {{made->files_fd, environment->folder, true}};
    size_t count = 1;
    for (size_t i = 0; i < self->environments->count; i++) {
        const char *path = self->environments->members[i].path;
        for (size_t n = 0; n < CUBBY_COUNT(shared); n++) {
            if (cubby_text_starts_with(cubby_text_of(path), shared[n])) {
                mounts[count++] = (box_mount){-1, path};
            }
        }
    }
    return box_set_mounts(made->box, mounts, count, error);
}

int episode_pool_box_open(episode_pool *self, const environment *environment, const char *role,
                          episode_pool_box *opened, cubby_error *error) {
    char suffix[17];
    cubby_random_hex(suffix, sizeof suffix);
    CUBBY_AUTO_VALUE cubby_value *name = cubby_string_printf("%s-%s", role, suffix);
    CUBBY_AUTO_VALUE cubby_value *spec =
        CUBBY_OBJECT_OF({"ephemeral", cubby_bool(true)}, {"idle_stop_ms", cubby_int(0)},
                        {"retention_ms", cubby_int(0)},
                        {"env", cubby_value_ref(cubby_get(environment->manifest, "env"))});
    box_key key = {self->door, environment->name, cubby_as_text(name).data};
    AUTO_EPISODE_POOL_BOX episode_pool_box made = EPISODE_POOL_BOX_INIT;
    CUBBY_TRY(box_open(self->engine, &key, BOX_CREATE, spec, &made.box, error));
    box_reserve(made.box);
    CUBBY_TRY(box_workspace_open(made.box, &made.files_fd, error));
    CUBBY_TRY(mounts_set(self, environment, &made, error));
    *opened = (episode_pool_box){CUBBY_MOVE(made.box), cubby_fd_move(&made.files_fd)};
    return 0;
}

void episode_pool_box_clear(episode_pool_box *self) {
    cubby_fd_clear(&self->files_fd);
    AUTO_BOX box *box = CUBBY_MOVE(self->box);
    if (!box) {
        return;
    }
    cubby_error error;
    if (box_delete(box, cubby_wait_for(DELETE_MS), &error) < 0 && error.code != CUBBY_NOT_FOUND) {
        cubby_log(CUBBY_LOG_WARNING, "cannot delete an episode's box: %s", error.message);
    }
    box_unreserve(box);
}

int episode_pool_clone(const episode_pool *self, int from_fd, int to_fd, cubby_wait wait,
                       cubby_error *error) {
    tree_target target = {.folder_fd = to_fd, .max_bytes = MAX_WORK_BYTES};
    engine_box_user(self->engine, &target.uid, &target.gid);
    return tree_clone(from_fd, &target, wait, error);
}
