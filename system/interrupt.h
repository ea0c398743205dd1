/* SIGINT, SIGTERM and SIGHUP as the cancelling of a wait, so that a command can clear up. The same
 * signal again ends the process. One at a time, from the main thread. */
#ifndef SYSTEM_INTERRUPT_H
#define SYSTEM_INTERRUPT_H

#include <cubby/cleanup.h>
#include <cubby/wait.h>

typedef struct interrupt interrupt;

/* NULL without memory, which the others accept: the signals then act as usual. */
interrupt *interrupt_catch(void);
#define AUTO_INTERRUPT CUBBY_CLEANUP(interrupt_clear)
void interrupt_clear(interrupt **self);

cubby_wait interrupt_wait(const interrupt *self);

/* As command_fail(), but after a signal it gives 128 plus that signal's number. */
int interrupt_fail(const cubby_error *error);

#endif
