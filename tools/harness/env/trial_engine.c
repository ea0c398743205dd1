/* The temporary engine, and jobs side by side. */
#include "tools/harness/env/trial_engine.h"

#include "box/tree/tree.h"
#include "system/signals.h"

#include <fcntl.h>
#include <stdio.h>

#define DOOR "env"
#define BAR_WIDTH 30
#define PROGRESS_LINES 10 /* In all, where stderr is no terminal. */

int trial_engine_open(trial_engine *self, engine_settings settings,
                      const environment_set *environments, cubby_error *error) {
    self->wait = interrupt_catch(SIGNALS_END | SIGNALS_EVEN_IGNORED);
    const char *parent = getenv("TMPDIR");
    parent = parent && parent[0] ? parent : "/tmp";
    char *pattern = NULL;
    if (!self->wait.cancel || asprintf(&pattern, "%s/cubby-env-XXXXXX", parent) < 0) {
        return cubby_fail_memory(error);
    }
    CUBBY_AUTO_FREE char *folder = pattern;
    if (!mkdtemp(folder)) {
        return cubby_fail_errno(error, "cannot make a folder in %s (TMPDIR)", parent);
    }
    self->folder = CUBBY_MOVE(folder);
    self->state_dir = cubby_string_printf("%s/episodes", self->folder);
    settings.state_dir = cubby_as_text(self->state_dir).data;
    engine *opened = NULL;
    CUBBY_TRY(engine_open(&settings, &opened, error));
    episode_pool_init(&self->pool, opened, environments, DOOR);
    return 0;
}

void trial_engine_clear(trial_engine *self) {
    if (self->pool.engine) {
        engine_close(self->pool.engine);
    }
    if (self->folder) {
        CUBBY_AUTO_CLOSE int fd = open(self->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        tree_empty(fd, cubby_wait_forever(), NULL);
        rmdir(self->folder);
    }
    interrupt_clear(&self->wait);
    cubby_value_free(self->state_dir);
    free(self->folder);
}

typedef struct crew {
    const trial_engine *boxes;
    trial_engine_job *job;
    void *user;
    size_t count;
    bool on_terminal;

    pthread_mutex_t mutex;
    size_t taken, finished;
} crew;

static void progress_show(const crew *self) {
    size_t done = self->finished, count = self->count;
    if (!self->on_terminal && done * PROGRESS_LINES % count >= PROGRESS_LINES) {
        return;
    }
    char bar[BAR_WIDTH + 1] = "";
    for (size_t i = 0; i < BAR_WIDTH; i++) {
        bar[i] = i < done * BAR_WIDTH / count ? '#' : '.';
    }
    fprintf(stderr, "[%s] %zu/%zu%s", bar, done, count, self->on_terminal ? "\r" : "\n");
}

static bool job_take(crew *self, bool after_one, size_t *index) {
    CUBBY_LOCK(&self->mutex);
    if (after_one) {
        self->finished++;
        progress_show(self);
    }
    *index = self->taken++;
    return *index < self->count && !cubby_cancel_is_set(self->boxes->wait.cancel);
}

static void *jobs_do(void *user) {
    crew *self = user;
    size_t index = 0;
    for (bool any = false; job_take(self, any, &index); any = true) {
        self->job(self->user, index);
    }
    return NULL;
}

void trial_engine_run(trial_engine *self, size_t count, size_t threads, trial_engine_job *job,
                      void *user) {
    crew all = {self, job, user, count, isatty(STDERR_FILENO), PTHREAD_MUTEX_INITIALIZER};
    progress_show(&all);
    CUBBY_AUTO_FREE pthread_t *others = calloc(threads, sizeof *others);
    size_t started = 0;
    while (others && started + 1 < threads && started + 1 < count &&
           pthread_create(&others[started], NULL, jobs_do, &all) == 0) {
        started++;
    }
    jobs_do(&all);
    while (started > 0) {
        pthread_join(others[--started], NULL);
    }
    fputs(all.on_terminal ? "\n" : "", stderr);
}
