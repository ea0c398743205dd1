/* The commands that a chat has running, from turn to turn. */
#ifndef PLUGIN_COMMANDS_RUNNING_H
#define PLUGIN_COMMANDS_RUNNING_H

#include "plugin/commands/call.h"

struct running {
    struct sandbox *sandbox;
    /* Oldest first: {number, tool, text, began_s, name}. `name` is the job's; a command that the
     * model left to the shell without blocking has none. `by` is its sender, where the host
     * says who is an admin. `earlier` marks one that this run
     * does not know to be running. Where the host reports jobs, `reported` marks one
     * whose end gets a turn, `background` one that the model does not mean to wait for,
     * `may_serve` one that is so only by its `&`, and `conversation` says where it began. */
    cubby_value *list;
    cubby_value *servers; /* Those that have left the list in this run, and go on. */
    cubby_request open;   /* See running_let_go(). */
    bool open_starts;
    bool interrupted; /* A user's message ended the last wait. */
    bool reminded;    /* The model has been told that it answered too early. */
};

/* Reads what the last turn left, with no call. running_store() makes one if the list has changed.
 */
void running_init(struct running *running, struct sandbox *sandbox);
void running_store(struct running *running);
void running_clear(struct running *running);

/* What the host says of jobs, {limit_sec, background, running}, or NULL if it reports none. */
const cubby_value *running_terms(const struct running *running);

/* Whether this run's conversation is the one that began a command, as far as that is known. */
bool running_began_here(const struct running *running, const cubby_value *command);

/* The command is the list's. `is_job` gives it a name. */
const cubby_value *running_add(struct running *running, const char *tool, cubby_text text,
                               bool is_job);
void running_remove(struct running *running, const cubby_value *command);

/* Where the host says that the sender is no admin, others' commands are not theirs to stop. */
bool running_may_stop(const struct running *running, const cubby_value *command);
bool running_has_stoppable(const struct running *running);

/* Notes whether the host's result says that it will report the command's end. */
void running_note_promise(const cubby_value *command, const cubby_value *result);

/* The latest command that this run has started or looked at, or NULL. */
const cubby_value *running_latest(const struct running *running);

enum follow_aim {
    FOLLOW_COLLECT, /* The model gets the result. */
    FOLLOW_PEEK,    /* It does not, so the host must still report the job. */
    FOLLOW_STOP,
};

/* Prepares a call that follows a command for `wait_s`, or stops it. */
int running_follow(struct running *running, const cubby_value *command, int64_t wait_s,
                   enum follow_aim aim, struct command_call *call, cubby_error *error);

/* For a call whose reply is no longer wanted. In LangBot the request stays open: cancelling a start
 * could kill its job, and LangBot's own runtime takes longer to cancel a call than to finish it. */
void running_let_go(struct running *running, struct command_call *call);

enum settlement {
    SETTLE_LOOK,     /* Finds out which of the run's commands still run. */
    SETTLE_STOP_RUN, /* As the next, but spares the reported jobs that the run has not touched. */
    SETTLE_STOP_ALL, /* Ends all that the sender may, those of earlier turns too. */
};

/* At the run's end, even after it must stop. Gives the commands that it ended. */
cubby_value *running_settle(struct running *running, enum settlement how);

/* After that, a line for the chat on what still runs; or NULL. */
cubby_value *running_notice(const struct running *running);

/* Appends the commands' beginnings as code, which no chat takes for markup. */
void running_append_names(cubby_buffer *out, const cubby_value *commands);

#endif
