/* Accounts and their chats, as the host's own files see them.
 *
 * A chat is in memory only while it has work or somebody holds it. Its work comes in tasks, each on
 * a thread that lasts as long as the task, and each kind one at a time. */
#ifndef TOOLS_HOST_CHAT_CHAT_H
#define TOOLS_HOST_CHAT_CHAT_H

#include "system/database.h"
#include "tools/host/chat/sender.h"
#include "tools/host/chat/shares.h"
#include "tools/host/host.h"
#include "tools/host/store/address.h"

#include <cubby/encoding.h>
#include <sys/queue.h>

#define LOCAL_BOT_ID "cubby"
#define MAX_UNSENT_IN_CHAT 1000
#define MAX_RETRY_AFTER_MS ((int64_t)86400 * 1000)

typedef enum task_kind {
    TASK_TURN,    /* Or a command that waits among the turns. */
    TASK_COMMAND, /* One that does not. */
    TASK_SEND,
    TASK_KINDS,
} task_kind;

typedef struct account {
    host_account given;
    int claim;
    _Atomic bool listening;
    struct move *_Atomic moves; /* The latest is first. None goes before the host closes. */

    /* Under the chats' lock. */
    size_t running[TASK_KINDS];
    size_t waiting;                                  /* Messages, in all its chats' queues. */
    cubby_value *waiting_of, *running_of[TASK_SEND]; /* {sender: count}, or NULL. */
    rates rates;
} account;

typedef struct question {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    const char *asker; /* Whom a call is asking, if one is. */
    char key[REPLY_KEY_SIZE];
    bool open;                /* From its first send until its answer. */
    bool shown;               /* The platform has taken it. */
    platform_receipt receipt; /* Of that send. */
    int64_t asked_at_ms;      /* By the platform's clock, no later than its first send. */
    bool answered, agreed;

    /* A reply can overtake the receipt, which alone says whether it is to the question. */
    char early_reply_to[sizeof(platform_receipt){0}.message_id];
    bool early_agrees;
} question;

typedef struct chat {
    host *host;
    account *account;
    cubby_value *address; /* `name` and `launcher` point into it. */
    chat_name name;
    const char *launcher;
    sender sender;
    question question;

    /* Under the chats' lock. */
    TAILQ_ENTRY(chat) link;
    size_t holders;
    bool running[TASK_KINDS];
    cubby_value *queues[TASK_SEND]; /* The messages that wait for each of the other kinds. */
    cubby_value *taken[TASK_SEND];  /* The one that each starting task has. */
    share shares[TASK_SEND];
    host_turn *turn;
    bool runs_turn; /* From before `turn` is set until its task has ended. */
    bool stopping;
    bool told_full;
} chat;

typedef struct chats {
    account *accounts; /* The local one is first. */
    size_t account_count;

    pthread_mutex_t lock; /* Taken before the host's, and never held for the disk or a platform. */
    pthread_cond_t changed;
    TAILQ_HEAD(, chat) list; /* Those that have waited longest for a task are first. */
    size_t threads, turns;
    int64_t clock_ms; /* When the clock's thread will look again by itself. */
    shares shares;
    LIST_HEAD(, host_halted) halts;
    bool has_clock, closing;
} chats;

/* accounts.c */
int accounts_open(host *host, cubby_error *error);
void account_clear(account *self);
account *account_find(host *host, const char *name);

/* chats.c */
void chats_init(chats *self);
void chats_close(host *host);

/* Starts the tasks that are due. */
void chats_advance_locked(host *host);

#define AUTO_CHAT CUBBY_CLEANUP(chat_release)
int chat_hold(host *host, const chat_name *name, chat **held, cubby_error *error);
void chat_release(chat **held);
void chat_release_locked(chat *self);

bool chat_is_local(const chat *self);

/* Checks an id that a platform gave for a `thing`. NULL is fine. */
int id_check(const char *thing, const char *id, cubby_error *error);

/* queue.c. Messages are the inbox's. */

/* Whether the message could be queued, or would steer. */
bool queue_has_room(chat *self, task_kind kind, const cubby_value *message);
void queue_add(chat *self, task_kind kind, cubby_value *message);

/* Queues messages that waited in an earlier process. None of them steers. */
void queue_restore(chat *self, const cubby_value *messages);

/* When the queue's next task is due, or CUBBY_NEVER. */
int64_t queue_due_locked(const chat *self, task_kind kind, int64_t now_ms);

/* The two halves of a task. The first takes its message, and makes its turn. */
void queue_take_locked(chat *self, task_kind kind, int64_t now_ms);
void queue_run(chat *self, task_kind kind);

/* Ends messages that a stop has taken from the queue, and tells the chat. */
void queue_drop(chat *self, const cubby_value *messages);

/* Begins a transaction that marks messages as running. */
int chat_begin_start(chat *self, const cubby_value *messages, database **transaction,
                     cubby_error *error);

/* Marks messages as done, and stores `replies` with that. Either may be NULL. */
int chat_store_finish(chat *self, const cubby_value *messages, const cubby_value *replies,
                      cubby_error *error);

/* The same, and sends the replies whether or not they could be stored. */
void chat_finish(chat *self, const cubby_value *messages, const cubby_value *replies);

/* receive.c: a message as the layer above was given it. It points into both arguments. */
host_message message_view(const chat *self, const cubby_value *message);

/* Whether neither the chat's queue nor its unsent replies are at their limit. */
bool chat_has_room(chat *self, task_kind kind, const cubby_value *message);

/* When it was sent, by its platform's clock, but never later than now. */
int64_t message_sent_at_ms(const host_message *given);

/* What is kept of a platform's `quoted`, or of what its `look_up` gives. NULL gives NULL. */
cubby_value *message_quoted(const cubby_value *given);

/* group.c. In a chat that is not a network's group, these keep nothing. */

/* Whether an overheard message is for the bot after all: it replies to the bot, or goes on with
 * what its sender has just said to it. */
bool group_is_addressed(chat *self, const host_message *given);

/* Keeps a message that gets no turn, and its cursor. Not synced. */
int group_overhear(chat *self, const host_message *given, cubby_value *message, cubby_error *error);

/* In a transaction, adds a message to the talk, and sets its `talk_seq`. */
int group_keep(chat *self, const char *state, cubby_value *message, cubby_error *error);

/* The rows of the talk, less those of people who have since been shut out. */
cubby_value *group_admitted_take(chat *self, cubby_value *rows);

/* Remembers the id, which may be empty, of a message that the bot has sent. */
void group_note_sent(chat *self, const char *id);
bool group_has_sent(chat *self, const char *id);

/* halt.c: whether a halt keeps a message's turn, or the chat's sends, from starting. */
bool halt_holds_turn_locked(const chat *self, const cubby_value *message);
bool halt_holds_sends_locked(const chat *self);
bool halt_is_on(const chat *self, const char *sender);

/* wake.c: replies that say what a woken turn was for, and then what became of it. */
cubby_value *wake_notice(const chat *self, const cubby_value *message, const char *outcome);

/* at_once.c: runs a HOST_COMMAND_AT_ONCE. CUBBY_EXISTS if the chat has had its id. */
int at_once_run(chat *self, const host_message *given, cubby_error *error);

/* moves.c. A chat keeps its first id here, and its platform is given the latest. */
int moves_open(host *host, cubby_error *error);
void moves_close(account *owner);
const char *moves_first_id(const account *owner, const char *id);
const char *moves_later_id(const account *owner, const char *first_id); /* NULL if it has none. */
chat_name chat_platform_name(const chat *self);

/* resume.c: takes up what earlier processes left for each account but the local one. */
int accounts_resume(host *host, cubby_error *error);

/* replies.c. `run_id`, and the `message` that is answered, may be NULL. */
cubby_value *reply_new(reply_kind kind, const char *run_id, const cubby_value *message);

/* The text as an array of replies that each fit the chat's platform. An answer is Markdown. */
cubby_value *replies_of(const chat *self, reply_kind kind, const char *run_id,
                        const cubby_value *message, cubby_text text);

/* What a platform is given, without the file and the markup. It points into the arguments, and
 * fills `key`. */
platform_reply reply_view(const chat *self, const cubby_value *reply, char key[REPLY_KEY_SIZE]);

markup_limits reply_limits(const platform *platform);

/* All of an answer's Markdown as one text that needs no markup. */
cubby_value *reply_plain_text(const platform *platform, cubby_text markdown);

/* question.c. Asks a turn's sender about {tool, arguments, risk}, and blocks for the answer. False
 * too if the wait ends first. */
bool question_ask(host_turn *turn, const cubby_value *action, cubby_wait wait);

/* A question is about to be sent. False if nothing waits for its answer any more. */
bool question_open(chat *self, const char *key);
void question_set_shown(chat *self, const char *key, const platform_receipt *receipt);

/* Refuses a question that has not been shown, since some of it never will be. */
void question_withdraw(chat *self);

typedef enum answer_kind {
    ANSWER_NONE,
    ANSWER_YES,
    ANSWER_NO,
    ANSWER_OTHER, /* Other words of the asker's. They refuse, and are also for the agent. */
} answer_kind;

typedef struct verdict {
    answer_kind kind;
    char key[REPLY_KEY_SIZE]; /* Of the question. */
    const char *if_reply_to;  /* If set, it holds only if the question turns out to have this id. */
} verdict;

/* How the message answers the open question. It points into the message. */
verdict question_judge(chat *self, const host_message *message);
void question_answer(chat *self, const verdict *answer);

#endif
