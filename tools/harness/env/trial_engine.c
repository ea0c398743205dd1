/* The temporary engine, stopping on a signal, and jobs side by side. */
#include "tools/harness/env/trial_engine.h"

#include "box/tree/tree.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#define DOOR "env"
#define BAR_WIDTH 30
#define PROGRESS_LINES 10 /* In all, where stderr is no terminal. */

static sigset_t interruptions(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    return signals;
}

static void *cancel_on_signal(void *user) {
    trial_engine *self = user;
    sigset_t signals = interruptions();
    while (!cubby_cancel_is_set(self->wait.cancel)) {
        int number = 0;
        sigwait(&signals, &number);
        CUBBY_LOCK(&self->mutex);
        cubby_cancel_set(number == SIGINT && self->diverted ? self->diverted : self->wait.cancel);
    }
    return NULL;
}

void trial_engine_divert_interrupt(trial_engine *self, cubby_cancel *cancel) {
    CUBBY_LOCK(&self->mutex);
    self->diverted = cancel;
}

int trial_engine_open(trial_engine *self, engine_settings settings,
                      const environment_set *environments, cubby_error *error) {
    sigset_t signals = interruptions();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    self->wait = (cubby_wait){CUBBY_NEVER, cubby_cancel_new(NULL)};
    self->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->watching =
        self->wait.cancel && pthread_create(&self->watcher, NULL, cancel_on_signal, self) == 0;
    const char *parent = getenv("TMPDIR");
    parent = parent && parent[0] ? parent : "/tmp";
    char *pattern = NULL;
    if (!self->watching || asprintf(&pattern, "%s/cubby-env-XXXXXX", parent) < 0) {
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
    if (self->watching) {
        pthread_kill(self->watcher, SIGINT);
        pthread_join(self->watcher, NULL);
    }
    cubby_cancel_free(self->wait.cancel);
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
