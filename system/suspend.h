/* Puts Ctrl-Z off while this process holds a lock that other commands would wait for. */
#ifndef SYSTEM_SUSPEND_H
#define SYSTEM_SUSPEND_H

#include <cubby/cleanup.h>
#include <stdbool.h>

/* Takes SIGTSTP, unless it is ignored. Without this call the rest does nothing. */
void suspend_catch(void);

/* Until the end of the scope, which must be brief. Any thread. */
#define SUSPEND_LATER CUBBY_CLEANUP(suspend_release) bool suspend_held = suspend_hold()
bool suspend_hold(void);
void suspend_release(const bool *held);

#endif
