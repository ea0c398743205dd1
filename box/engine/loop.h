/* The engine's one lasting thread. It drains output, runs timeouts, and spawns boxes, whose lives
 * are tied to the thread that made them. Nothing on it may block. */
#ifndef BOX_ENGINE_LOOP_H
#define BOX_ENGINE_LOOP_H

#include <cubby/error.h>
#include <stdbool.h>

typedef struct loop loop;

/* Events are taken one at a time, so a handler may free any watch that it has closed. */
typedef struct watch {
    int fd; /* Or -1. */
    bool listening;
    void (*ready)(struct watch *watch);
    void *owner;
} watch;

int loop_open(loop **opened, cubby_error *error);
void loop_close(loop *loop);

/* From any thread, under whatever lock guards the watch. False without memory. */
bool watch_listen(loop *loop, watch *watch);
void watch_pause(loop *loop, watch *watch);

/* Once it has listened, only on the loop's thread. */
void watch_close(loop *loop, watch *watch);

/* Runs `job` on the loop's thread, and blocks until it has returned. */
void loop_call(loop *loop, void (*job)(void *argument), void *argument);

#endif
