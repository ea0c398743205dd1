/* The commands that a chat has running, from turn to turn. */
#ifndef PLUGIN_COMMANDS_RUNNING_H
#define PLUGIN_COMMANDS_RUNNING_H

#include "plugin/commands/call.h"

struct running {
    struct sandbox *sandbox;
    /* Oldest first: {number, tool, text, began_s, name}. `name` is the job's; a command that the
     * model left to the shell without blocking has none. `by` is its sender, where the host
     * says who is an admin. `earlier` marks one that this run
     * does not know to be running. */
    cubby_value *list;
    cubby_request open; /* See running_let_go(). */
    bool open_starts;
    bool interrupted; /* A user's message ended the last wait. */
    bool reminded;    /* The model has been told that it answered too early. */
};

/* Reads what the last turn left, with no call. running_store() makes one if the list has changed.
 */
void running_init(struct running *running, struct sandbox *sandbox);
void running_store(struct running *running);
void running_clear(struct running *running);

/* The command is the list's. `is_job` gives it a name. */
const cubby_value *running_add(struct running *running, const char *tool, cubby_text text,
                               bool is_job);
void running_remove(struct running *running, const cubby_value *command);

/* Where the host says that the sender is no admin, others' commands are not theirs to stop. */
bool running_may_stop(const struct running *running, const cubby_value *command);
bool running_has_stoppable(const struct running *running);

/* The latest command that this run has started or looked at, or NULL. */
const cubby_value *running_latest(const struct running *running);

/* Prepares a call that follows a command for `wait_s`, or stops it. */
int running_follow(struct running *running, const cubby_value *command, int64_t wait_s, bool stop,
                   struct command_call *call, cubby_error *error);

/* For a call whose reply is no longer wanted. In LangBot the request stays open: cancelling a start
 * could kill its job, and LangBot's own runtime takes longer to cancel a call than to finish it. */
void running_let_go(struct running *running, struct command_call *call);

/* At the run's end, even after it must stop: finds out which of its commands still run. With `stop`
 * it ends all that it may instead, those of earlier turns too, and gives the ones that it ended. */
cubby_value *running_settle(struct running *running, bool stop);

/* After that, a line for the chat on what still runs; or NULL. */
cubby_value *running_notice(const struct running *running);

/* Appends the commands' beginnings as code, which no chat takes for markup. */
void running_append_names(cubby_buffer *out, const cubby_value *commands);

#endif
