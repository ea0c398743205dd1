/* The terminal as a platform, and a host with that one account: lines from stdin are messages, and
 * Ctrl-C stops a turn. One for a process, since it takes the signals. */
#ifndef TOOLS_BOT_PLATFORMS_TERMINAL_CONSOLE_H
#define TOOLS_BOT_PLATFORMS_TERMINAL_CONSOLE_H

#include "tools/host/host.h"

typedef struct console_options {
    host_options host; /* Its account, observer and policy are the console's. */
    const char *chat;
    const cubby_value *settings;    /* {KEY: text}, as settings_from_text() takes them. */
    const cubby_value *attachments; /* For the first message. */
    const char *text;               /* The one message; NULL to read them from stdin. */
} console_options;

typedef enum console_end {
    CONSOLE_DONE,
    CONSOLE_FAILED,      /* The user has been told why. */
    CONSOLE_BROKEN,      /* The error says why, */
    CONSOLE_BAD_SETTING, /* as it does for this. */
} console_end;

/* Opens the host and holds the chat. */
console_end console_run(const console_options *options, cubby_error *error);

#endif
