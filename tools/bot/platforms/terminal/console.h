/* A person at a host: lines from stdin become turns or steer one, and Ctrl-C stops it. One for a
 * process, since it takes the signals. */
#ifndef TOOLS_BOT_PLATFORMS_TERMINAL_CONSOLE_H
#define TOOLS_BOT_PLATFORMS_TERMINAL_CONSOLE_H

#include "tools/host/host.h"

/* Adds the file at `path` to an array of attachments. A pipe is read at once. */
int console_attach(cubby_value *attachments, const char *path, cubby_error *error);

typedef struct console_options {
    host_options host; /* Its observer is the console's. */
    const char *chat;
    const cubby_value *settings;    /* {KEY: text}, as settings_from_text() takes them. */
    const cubby_value *attachments; /* For the first message. */
    const char *text;               /* The one message; NULL to read them from stdin. */
    bool confirm;                   /* Ask before each action that changes anything. */
} console_options;

/* Opens the host and holds the chat. Prints every failure, and returns the exit status. */
int console_run(const console_options *options);

#endif
