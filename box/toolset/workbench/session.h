/* A program that lasts in a box and serves one call at a time. It starts on first use, and again
 * after it has ended, when the caller is told what was lost. Any thread; calls block. */
#ifndef BOX_TOOLSET_WORKBENCH_SESSION_H
#define BOX_TOOLSET_WORKBENCH_SESSION_H

#include "box/engine/process.h"

#define SESSION_CHANNELS 2

typedef struct session_kind {
    box_part_kind part; /* Always SESSION_PART. */
    const char *name;   /* As in "the shell". Stored with boxes that have used it. */
    const char *holds;  /* What is lost with it, as in "its directory and variables". */

    /* How to start it. It gets one end of each channel, as descriptors 3 and 4. */
    const process_spec *spec;
} session_kind;

typedef struct session {
    /* For whoever has entered it. A fresh program finds these zeroed. */
    process *process;
    int channels[SESSION_CHANNELS]; /* Stream sockets. What comes from them is untrusted. */
    bool fresh;                     /* The program was started for this call. */
    cubby_buffer notices;           /* For this call's caller. */
    cubby_value *environment;       /* The box's variables as the program has them. */
    uint64_t offset;                /* How much of its output has been read. */
    uint64_t request;               /* The number of the last request. */
    bool running;                   /* That request has not been seen to end. */
    int64_t began_ticks;            /* When it began, as /proc gives a process's start. */
    bool runs_commands;             /* Its children are the user's, and not parts of itself. */
    bool called_off;                /* Its caller has cancelled it. */
    const char
        *limit; /* After session_finish(): the limit that cost this call some work, or NULL. */
    cubby_value *state; /* The kind's own. */

    /* Private. */
    box *box; /* Borrowed: the session is a part of it. */
    pthread_mutex_t mutex;
    pthread_cond_t left;
    bool entered, in_use;
    bool offline; /* The program started with no network, and no caller has been warned. */
    cubby_value *directory;
} session;

void *session_make(box *box);
void session_free(void *part);
#define SESSION_PART \
    { session_make, session_free }

/* Waits for its turn, and starts the program if need be. `command` goes to the audit log. */
int session_enter(box *box, const session_kind *kind, cubby_text command, cubby_wait wait,
                  session **entered, cubby_error *error);
#define AUTO_SESSION CUBBY_CLEANUP(session_leave)
void session_leave(session **slot);

typedef enum session_target {
    SESSION_PROGRAM,
    SESSION_FOREGROUND, /* Its terminal's foreground group or, with no terminal, its own group. */
    SESSION_JOB,        /* The same, but nobody while it has the terminal itself. */
} session_target;

/* Returns once the signal has been raised, so that none is on its way when a request begins. */
void session_signal(session *self, int signal, session_target target);

/* Kills what the program has started since its last request began, wherever that has gone. */
void session_kill_newcomers(session *self);

void session_notice(session *self, const char *format, ...) CUBBY_PRINTF(2, 3);

/* Ends the call's use of the program. Gives the notices, with any limit that was hit and the
 * program's end if it came, or NULL if there are none. */
cubby_value *session_finish(session *self, const session_kind *kind);

/* The box's variables that the program does not have yet, as {NAME: text, or null if it is gone}.
 */
cubby_value *session_new_variables(session *self, box *box);

bool session_is_running(box *box, const session_kind *kind);

/* The directory that a running program last reported, as a string; /workspace if there is none.
 * Reading it needs no turn and starts nothing. */
void session_set_directory(session *self, cubby_text directory);
cubby_value *session_directory(box *box, const session_kind *kind);

#endif
