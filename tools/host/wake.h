/* Turns that no message starts: a job has ended, or a schedule is due. Any thread; calls block. */
#ifndef TOOLS_HOST_WAKE_H
#define TOOLS_HOST_WAKE_H

#include "tools/host/extension.h"

typedef enum wake_kind {
    WAKE_NONE, /* A person's message. */
    WAKE_JOB,
    WAKE_SCHEDULE,
} wake_kind;

typedef struct host_wakeup {
    wake_kind kind;
    chat_name chat;
    const char *sender, *sender_name; /* Who asked. The turn has their rights and their budget. */

    /* A chat gets one turn for an id, so after a crash it is safe to ask again. */
    const char *id;
    const char *reply_to; /* The platform's id of the message that asked. May be NULL. */

    /* The host's words to the model, on why this turn runs. The model obeys them, so they hold
     * nothing that a user or a box wrote. It is also told that nobody has just written. */
    cubby_text reason;

    /* The model takes a schedule's as a user's words, and a job's as a quotation from the box. */
    cubby_text text;

    /* A sentence for the chat on what has happened, in case a stop or a restart cuts the turn. NULL
     * says that a schedule was due, with the start of `text`. */
    const char *summary;
    int64_t depth; /* Of woken turns before it, since a person last wrote. */
} host_wakeup;

/* Stores it in the inbox, synced, and queues it for a turn of its own. It never steers, joins a
 * message or answers a question, but its sender's messages steer it, so that "stop" works. A repeat
 * within a week succeeds. CUBBY_BUSY if the chat has no room, and CUBBY_DENIED if the sender may no
 * longer talk to the bot. */
int host_wake(host *host, const host_wakeup *wakeup, cubby_error *error);

wake_kind host_turn_wake_kind(const host_turn *turn);

/* The `depth` for a turn that this one leads to: 0 if a person's message started this one. */
int64_t host_turn_wake_depth(const host_turn *turn);

#endif
