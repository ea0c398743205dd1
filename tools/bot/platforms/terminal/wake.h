/* The process's one pipe that wakes the console's loop. Each byte in it is a reason. */
#ifndef TOOLS_BOT_PLATFORMS_TERMINAL_WAKE_H
#define TOOLS_BOT_PLATFORMS_TERMINAL_WAKE_H

#include <cubby/error.h>

/* Makes the pipe. From then on SIGINT, SIGTERM and SIGHUP write their numbers to it. */
int wake_catch_signals(int *reader, cubby_error *error);

/* Lets those signals end the process again. */
void wake_release_signals(void);

/* Writes one byte. Any thread, or a signal handler; does not block. */
void wake_send(int reason);

#endif
