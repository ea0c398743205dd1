/* An epoll loop, with one slot for a job from another thread. */
#include "box/engine/loop.h"

#include "box/engine/worker.h"
#include "system/thread.h"

#include <cubby/cleanup.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

struct loop {
    int epoll_fd;
    watch bell;
    pthread_t thread;
    bool closing;

    pthread_mutex_t turn; /* Held by a caller for the whole of its job. */
    pthread_mutex_t lock;
    pthread_cond_t done;
    void (*job)(void *argument);
    void *argument;
};

static void job_run(watch *bell) {
    loop *loop = bell->owner;
    eventfd_t rings;
    eventfd_read(bell->fd, &rings);
    CUBBY_LOCK(&loop->lock);
    if (loop->job) {
        loop->job(loop->argument);
        loop->job = NULL;
        pthread_cond_signal(&loop->done);
    }
}

static void *loop_run(void *argument) {
    loop *loop = argument;
    while (!loop->closing) {
        struct epoll_event event;
        if (epoll_wait(loop->epoll_fd, &event, 1, -1) == 1) {
            watch *watch = event.data.ptr;
            watch->ready(watch);
        }
    }
    return NULL;
}

static void loop_free(loop *loop) {
    cubby_fd_clear(&loop->bell.fd);
    cubby_fd_clear(&loop->epoll_fd);
    free(loop);
}

int loop_open(loop **opened, cubby_error *error) {
    loop *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (loop){
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .bell = {.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .ready = job_run, .owner = made},
        .turn = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .done = PTHREAD_COND_INITIALIZER};
    if (!watch_listen(made, &made->bell) ||
        !thread_start(&made->thread, "cubby-engine", loop_run, made)) {
        int code = cubby_fail_errno(error, "cannot start the engine's thread");
        loop_free(made);
        return code;
    }
    *opened = made;
    return 0;
}

static void closing_set(void *argument) {
    ((loop *)argument)->closing = true;
}

void loop_close(loop *loop) {
    if (loop) {
        loop_call(loop, closing_set, loop);
        pthread_join(loop->thread, NULL);
        loop_free(loop);
    }
}

bool watch_listen(loop *loop, watch *watch) {
    if (!watch->listening) {
        struct epoll_event event = {.events = EPOLLIN, .data.ptr = watch};
        watch->listening = epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, watch->fd, &event) == 0;
    }
    return watch->listening;
}

void watch_pause(loop *loop, watch *watch) {
    if (watch->listening) {
        epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
        watch->listening = false;
    }
}

void watch_close(loop *loop, watch *watch) {
    watch_pause(loop, watch);
    cubby_fd_clear(&watch->fd);
}

void loop_call(loop *loop, void (*job)(void *argument), void *argument) {
    CUBBY_LOCK(&loop->turn);
    CUBBY_LOCK(&loop->lock);
    loop->job = job;
    loop->argument = argument;
    eventfd_write(loop->bell.fd, 1);
    while (loop->job) {
        pthread_cond_wait(&loop->done, &loop->lock);
    }
}
