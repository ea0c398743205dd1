/* The commands that the host answers itself, with no model, such as /new and /help. They know
 * nothing of a terminal. Any other line that begins with a slash is the plugin's. */
#ifndef TOOLS_BOT_COMMANDS_H
#define TOOLS_BOT_COMMANDS_H

#include "tools/host/host.h"

typedef struct slash_command slash_command;

typedef struct slash_call {
    host *host;
    const host_message *message;
    const char *launcher;
    const char *argument;
    cubby_buffer *out;
} slash_call;

/* Those that have files of their own. */
int slash_usage(const slash_call *call, cubby_error *error);
int slash_jobs(const slash_call *call, cubby_error *error);
int slash_schedules(const slash_call *call, cubby_error *error);
int slash_forget(const slash_call *call, cubby_error *error);
bool slash_jobs_work(const host *host);
bool slash_schedules_work(const host *host);
host_route slash_forget_route(bool is_local, cubby_text argument);

/* Whether a text is the command `name`, in any letter case. `argument` gets what follows it. */
bool slash_matches(cubby_text text, const char *name, bool takes_argument, cubby_text *argument);

/* The lines of /help. With `host_stops`, /stop works whatever the plugin is. */
void slash_append_help(cubby_buffer *out, const host *host, bool host_stops);

/* The command that a message is, in any letter case, or NULL. */
const slash_command *slash_find(cubby_text text);

/* Whether a message is a command, and whether that waits for the chat's earlier messages. */
host_route slash_route(const host_message *message);

/* Runs the command that `message` is, for its chat, and gives the reply: plain text, without a last
 * newline, or NULL. Any thread; blocks for 30 s at most, unless it forgets a local chat. */
int slash_run(host *host, const host_message *message, cubby_value **reply, cubby_error *error);

#endif
