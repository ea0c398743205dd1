/* The signals of a command. One that is caught becomes a byte in the process's one pipe, which the
 * command reads itself, or has turned into the cancelling of a wait. Catch and release from one
 * thread at a time. */
#ifndef SYSTEM_SIGNALS_H
#define SYSTEM_SIGNALS_H

#include <cubby/cleanup.h>
#include <cubby/wait.h>
#include <signal.h>

#define EXIT_SIGNALLED 128 /* Plus the signal's number. */

/* A set of signals, and how to take them. */
typedef uint64_t signal_set;
#define SIGNAL(number) ((signal_set)1 << (number))
#define SIGNALS_STOP (SIGNAL(SIGINT) | SIGNAL(SIGTERM))
#define SIGNALS_END (SIGNALS_STOP | SIGNAL(SIGHUP))

/* A signal that the process was started to ignore stays ignored. With this only SIGHUP does, for
 * nohup; a script's background job, which starts with SIGINT ignored, can then be sent one. */
#define SIGNALS_EVEN_IGNORED SIGNAL(62)

/* The same signal again ends the process. SIGHUP does not: a terminal that closes sends two. */
#define SIGNALS_ONCE SIGNAL(63)

int signals_catch(signal_set signals, cubby_error *error);

/* Gives those of them that are caught their default action again. */
void signals_release(signal_set signals);

/* The next signal's number or posted byte; 0 if the wait ends first. */
int signals_next(cubby_wait wait);

/* For poll(): it is readable while signals_next() would not block. */
int signals_fd(void);

/* Wakes the pipe's reader with a byte of the caller's own, from NSIG to 255. Any thread. */
void signals_post(int byte);

/* fork(), with a pipe of its own for the child. */
pid_t signals_fork(void);

/* `status`, or after a signal EXIT_SIGNALLED plus its number. */
int signals_exit_status(int status);

/* Catches `signals`, and gives a wait that the next one cancels. Nothing else may read the pipe
 * until it is cleared. That releases them only with SIGNALS_ONCE. If this fails the wait has no
 * cancel, and the signals are released. */
#define AUTO_INTERRUPT CUBBY_CLEANUP(interrupt_clear)
cubby_wait interrupt_catch(signal_set signals);
void interrupt_clear(cubby_wait *wait);

/* From now on SIGINT sets `cancel`, which is borrowed, instead. NULL undoes that. */
void interrupt_divert(cubby_cancel *cancel);

/* Takes SIGTSTP, unless it is ignored. Without this call SUSPEND_LATER does nothing. */
void suspend_catch(void);

/* Puts Ctrl-Z off until the end of the block, which must be brief, for the sake of a lock that
 * other commands would wait for. Any thread. */
#define SUSPEND_LATER CUBBY_CLEANUP(suspend_release) bool suspend_held = suspend_hold()
bool suspend_hold(void);
void suspend_release(const bool *held);

#endif
