/* Threads that leave signals to others. */
#ifndef SYSTEM_THREAD_H
#define SYSTEM_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread that takes no signals. Sets errno on failure. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

#endif
