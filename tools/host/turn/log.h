/* What each turn was asked and ran, and for whom. Any thread; calls block, and sync nothing. */
#ifndef TOOLS_HOST_TURN_LOG_H
#define TOOLS_HOST_TURN_LOG_H

#include "tools/host/extension.h"
#include "tools/host/message.h"

typedef struct log_settings {
    int64_t max_bytes; /* 0 writes no log. Any other is at least LOG_MIN_BYTES. */
    int64_t keep_ms;   /* 0 deletes nothing for its age. */
} log_settings;

/* A host without this has LOG_USUAL_BYTES and no age. */
int log_configure(host_extensions *extensions, log_settings settings, cubby_error *error);

/* Is given all that a host_observer is. */
void log_observe(host *host, host_turn *turn, const char *kind, const cubby_value *record);

/* Notes a chat command that the host answers itself. `about` is the id of whom it concerns, or
 * NULL. That is kept apart from the text, so that it can be forgotten. */
void log_chat_command(host *host, const host_message *message, cubby_text text, const char *about);

/* Notes how the address's job of this name ended, which may be long after its turn. */
void log_job_ended(host *host, const cubby_value *address, const cubby_value *name,
                   const cubby_value *observation);

#endif
