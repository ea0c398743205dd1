/* The way out of a chat: its replies, its draft and its typing, within its platform's rates.
 *
 * For a local chat the calls that give the sender work block until the platform has been called. */
#ifndef TOOLS_HOST_CHAT_SENDER_H
#define TOOLS_HOST_CHAT_SENDER_H

#include "tools/host/host.h"

#include <sys/queue.h>

struct chat;

/* Of an account, or of one of its chats with all its threads. */
typedef struct rate_use {
    int64_t full_ms; /* When its whole burst can be had again. */
    int64_t held_ms; /* The platform has told us to wait until then. */
} rate_use;

/* An account's, under the chats' lock. */
typedef struct rates {
    rate_use own;
    int64_t line_ms[2];           /* The next places after a wait: see rate_claim_reply(). */
    LIST_HEAD(, chat_rate) chats; /* Those that have used some of theirs lately. */
} rates;

/* A run has one draft at most: a message that shows its answer so far, or its progress. */
typedef struct drafts {
    /* Under the chats' lock. */
    cubby_value *run;  /* {run_id, sender, id} of the one that may have a draft. */
    cubby_value *text; /* What is to be shown next: this, */
    const char *doing; /* or else this. */
    int64_t due_ms;
    size_t narrated; /* Bytes at the start of its deltas that came before a tool call. */
    int64_t steps, work_began_ms;
    bool is_writing; /* It has said something since its last tool call. */
    bool has_worked; /* Since its draft began. */

    /* Under the sender's lock. */
    cubby_value *shown;     /* Its row, and `last`, the piece that it shows. */
    cubby_value *muted_run; /* One whose draft has failed. */
    bool is_latest;         /* It began as an answer, and nothing has been sent since. */
    bool has_stale;         /* The outbox may have drafts to remove. */
    int64_t edit_ms, progress_ms, remove_ms; /* Nothing of each kind is done before then. */
} drafts;

typedef struct sender {
    /* Under the chats' lock. */
    int64_t due_ms;        /* When it next has something to do, or CUBBY_NEVER. */
    bool has_replies;      /* The outbox may have some. */
    cubby_value *unstored; /* Replies that the outbox could not take. */
    bool typing;
    int64_t typing_from_ms;

    /* Held for the whole of a task. */
    pthread_mutex_t lock;
    int64_t sent_through;        /* The last row that was sent, if it could not be removed. */
    cubby_value *unsaved;        /* The next row, if a change to it could not be stored. */
    int64_t failures;            /* In a row. */
    int64_t retry_ms, typing_ms; /* Nothing of each kind is done before then. */
    bool shows_typing;
    bool in_a_row;   /* Its next reply follows one that it has just sent. */
    bool has_place;  /* `retry_ms` is its place in the account's line. */
    bool knows_wait; /* It has seen the wait that its first row was stored with. */

    drafts drafts;
} sender;

/* sender.c */
void sender_clear(sender *own);

/* Has the chat's outbox sent, and then `unstored`, which may be NULL. */
void sender_send(struct chat *self, const cubby_value *unstored);
void sender_show_typing(struct chat *self, bool typing);

/* The two halves of sender_send(). Waking has it look at whatever has changed. */
void sender_note_replies(struct chat *self, const cubby_value *unstored);
void sender_wake(struct chat *self);
void sender_run(struct chat *self);

const platform *chat_platform(const struct chat *self);

/* The largest file that the platform takes; 0 is no limit. */
int64_t chat_max_file_bytes(const struct chat *self);

/* attempt.c: each with the sender's lock. */

/* Calls the platform's `send`, `edit` or `remove`. A wait that it is told is kept from then on. */
int attempt_call(struct chat *self, __typeof__(((platform *)0)->send) call,
                 const platform_reply *reply, platform_receipt *receipt, cubby_error *error);

/* Counts a failed try in a row. False if the row has had enough of them. */
bool attempt_may_repeat(const struct chat *self, cubby_value *row, int code);

typedef enum attempt_result {
    ATTEMPT_SETTLED, /* The platform has the reply, or never will. */
    ATTEMPT_CHANGED, /* The row is now what remains to be sent, or another way to send it. */
    ATTEMPT_FAILED,
} attempt_result;
attempt_result attempt_reply(struct chat *self, cubby_value *row, platform_receipt *receipt);

/* drafts.c: what a turn's thread tells. */
void draft_show_delta(host_turn *turn, const cubby_value *chunk);
void draft_show_tool(host_turn *turn, const char *name);

/* Takes back what has not been shown. Do that before storing an answer. */
void draft_withdraw(host_turn *turn);

/* The turn has stored its last reply. A draft that no answer replaces is then removed. */
void draft_end(host_turn *turn);

/* The rest with the sender's lock. When there is next something to do about drafts; and that. */
int64_t drafts_due_locked(struct chat *self);
void drafts_run(struct chat *self);

/* Before each reply. Sets its `replaces` if it is to take the draft's place; and takes that back.
 */
void draft_offer_place(struct chat *self, cubby_value *row);
void draft_refuse_place(struct chat *self, cubby_value *row);

/* rates.c. A message counts against its chat's rate and its account's. */
void rates_clear(rates *own);
void rate_count(struct chat *self);
void rate_hold(struct chat *self, int64_t wait_ms);

/* Each gives a time, which may be past, before which nothing of its kind may be sent. */
int64_t rate_held_locked(struct chat *self);
int64_t rate_draft_locked(struct chat *self);
int64_t rate_claim_reply(struct chat *self);

/* Counts a draft, if there is room for one. */
bool rate_claim_draft(struct chat *self);

#endif
