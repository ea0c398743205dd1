/* The chat host: what LangBot is to a plugin. A message goes from its platform into the inbox,
 * through its chat's queue to a turn, and the turn's replies go through the outbox to the platform.
 * The host serves the run's calls, and keeps each chat's history and state. Any thread may call. */
#ifndef TOOLS_HOST_HOST_H
#define TOOLS_HOST_HOST_H

#include "box/api/client.h"
#include "tools/host/extension.h"
#include "tools/host/message.h"

#include <cubby/value.h>
#include <cubby/wait.h>

#define HOST_MAX_ATTACHMENTS 100
#define HOST_USUAL_GATHER_MS 10000

typedef struct host_model {
    const char *id; /* What the plugin's settings and calls name it by. */
    struct model *model;
    bool vision; /* If the primary has it, images are also parts of `input.contents`. */
} host_model;

/* Told of what happens, on the thread where it happens, so on several at once. `turn` is NULL for
 * a call that names no live run. By `kind`, the record is:
 *   "waiting"   {}, when another turn has the chat, so that this one must wait
 *   "context"   the run's context, as sent
 *   "event"     a stream item as it came, {run_id, type, data, usage}
 *   "dropped"   {event, reason}, after the "event" of an item that is not valid
 *   "call"      {action, data}, before it is served or intercepted
 *   "reply"     {action, data, reply} or {action, data, error}, when that call ends
 *   "delivery"  {id, chat, run_id, name, type, size, sha256, recovered} and `path`, where the file
 *               landed, or `error`, why it still waits
 *   "outcome"   what host_turn_wait() is about to give
 *   "undelivered" {error}, if a local chat's files still wait after a turn from its queue
 *   "idle"      {}, when a chat's last turn or command has ended */
typedef void host_observer(void *user, host_turn *turn, const char *kind,
                           const cubby_value *record);

/* Stands in front of every host call, on that call's own thread, and may block. It calls
 * host_call_serve() to let the call through, or sets `reply` itself, or fails. */
typedef int host_interceptor(void *user, host_call *call, cubby_value **reply, cubby_error *error);

typedef enum host_route {
    HOST_TO_AGENT,
    HOST_IGNORED,        /* It is not stored, and costs nothing more. */
    HOST_COMMAND_NOW,    /* Beside the running turn. */
    HOST_COMMAND_QUEUED, /* After the chat's earlier messages. */

    /* On the platform's thread, so it must be quick. Its text is never stored, and its id only if
     * it gets a reply. If it fails, so does host_receive(). */
    HOST_COMMAND_AT_ONCE,
} host_route;

/* What the layer above the host decides. Each may be NULL, and runs on several threads at once. */
typedef struct host_policy {
    /* On the platform's thread, before a message is stored. Must be quick, and change nothing. */
    host_route (*route)(void *user, const host_message *message);

    /* Runs a command, and gives its reply, if any, in plain text. A failure is sent as a notice. */
    int (*run_command)(void *user, host *host, const host_message *message, cubby_value **reply,
                       cubby_error *error);

    /* Fills the settings of a message's turn, which is about to start. */
    void (*prepare)(void *user, const host_message *message, turn_settings *settings);

    /* Whether the sender may answer a question that was put to somebody else, and erase others'
     * notes. Must be quick. */
    bool (*may_confirm)(void *user, const host_message *message);

    /* Whether the bot accepts an invitation. Must be quick. */
    bool (*may_join)(void *user, const chat_name *chat, const char *inviter);

    /* Whether a sender who was let in still is. If not, their waiting message or their turn ends
     * without a word. Asked at every call of a run, so it must be quick. */
    bool (*may_talk)(void *user, const chat_name *chat, const char *sender);
} host_policy;

/* All of it is borrowed while the host is open. */
typedef struct host_options {
    const char *state_dir;   /* Several processes may share it. */
    const char *out_dir;     /* Where the local account's files land; made when the first does. */
    int64_t max_spool_bytes; /* Of files that wait to be delivered; 0 is the default. */

    /* Without a local one among them, local replies are only in their turns' outcomes. */
    const host_account *accounts;
    size_t account_count;

    /* A .so's path or an installed package's name; NULL is our agent. With `listen` (HOST:PORT or
     * unix:PATH) nothing is loaded, and a plugin that has `token` may connect. */
    const char *plugin;
    const char *listen;
    const char *token;
    bool json; /* Do not agree on msgpack. */

    /* Boxes come from `boxes` if it is set; else from the service at `box_url`; else from an engine
     * with `engine`'s settings (NULL: the defaults) and `state_dir`. Opened on first use. */
    struct client *boxes;
    const char *box_url;
    const char *box_token;
    const engine_settings *engine;
    client_owner_starter *start_owner; /* As in client_options. */
    bool boxes_at_once;                /* Do not wait for their first use. */
    const cubby_value *network;        /* A policy from proxy_policy_parse(); NULL is off. */
    const cubby_value *variables;      /* {NAME: text} for the chats' boxes. May be NULL. */

    const host_model *models;
    size_t model_count;

    host_observer *observe;      /* May be NULL. */
    host_interceptor *intercept; /* May be NULL. */
    host_policy policy;
    host_extensions extensions;

    /* On a network account, how long a file with no words waits for its sender's next message, and
     * how soon after a message a file belongs to it. With 0, only an album's items are joined. */
    int64_t gather_ms;

    bool confirm; /* Ask a turn's sender before each action that changes anything. */
    void *user;
} host_options;

/* Starts the plugin or the listener, and does not wait for it. Takes up what an earlier process
 * left for the accounts, but for the local one. CUBBY_BUSY if another process serves one. */
int host_open(const host_options *options, host **opened, cubby_error *error);

/* Opens a state folder's chat database on its own, for the tables of the layer above. */
struct database;
int host_open_database(const char *state_dir, struct database **opened, cubby_error *error);

/* Cuts the queues' turns, and stops the plugin and the boxes that it embeds. What waits stays
 * stored, and a send that has begun gets 5 s to end. First let host_listen() return, and free your
 * own turns. NULL is fine. */
void host_close(host *host);

/* Has each account's platform listen, the first on this thread, until all have ended or the wait
 * does. One that fails stops no other. Fails if one was denied, unless the wait was cancelled. */
int host_listen(host *host, cubby_wait wait, cubby_error *error);

/* Stores a message and queues it. During a turn, its sender's plain messages steer it, and all else
 * waits for a turn of its own, but for files that follow at once. If a question is open, the
 * message may be its answer.
 *
 * Success means that it may be acknowledged, also if it was a repeat, was ignored, or was over a
 * limit, of which its chat is told. On the local account that last one fails instead. Give each
 * chat's messages from one thread. CUBBY_INVALID if its account is unknown, or an id of its chat,
 * thread, sender or own is not 1 to 1,024 bytes of UTF-8. */
int host_receive(host *host, const host_message *message, cubby_error *error);

/* A message of this chat, in any of its threads, has new words or is gone. If it still waits, it
 * changes or gets no turn, and so does what a group's later turns are shown of it. Neither starts
 * or stops a turn. An edit has the `id` of its message, and counts only if it has its sender too.
 */
int host_message_edited(host *host, const host_message *message, cubby_error *error);
int host_message_deleted(host *host, const chat_name *name, const char *id, cubby_error *error);

/* A platform says that it is connected. That holds until its `listen` returns. */
void host_set_listening(const platform_listener *listener);

/* No message can come, though `listen` goes on. */
void host_clear_listening(const platform_listener *listener);
bool host_is_listening(host *host, const char *account);

int host_check_account_name(const char *name, cubby_error *error);

/* {messages_waiting, turns_running, replies_waiting, oldest_reply_seconds} of an account. */
int host_account_figures(host *host, const char *name, cubby_value **figures, cubby_error *error);

/* Whether a platform should accept an invitation. */
bool host_may_join(host *host, const chat_name *chat, const char *inviter);

/* A platform says that a chat has a new id, as a Telegram group has once it is a supergroup. It
 * stays the same chat, under its first id; only the platform sees the new one. Stored on return. */
int host_chat_moved(host *host, const chat_name *name, const char *later_id, cubby_error *error);

/* Stores a notice in plain text for one of a chat's people, and has it sent. */
int host_tell(host *host, const chat_name *name, const char *person, const char *words,
              cubby_error *error);

/* Stores how far a platform has read, when no message came with that. */
int host_set_cursor(host *host, const char *account, const char *cursor, cubby_error *error);

typedef struct chat_status {
    bool busy;                     /* A turn or a command from its queue runs or waits. */
    char question[REPLY_KEY_SIZE]; /* The key of the question that is open, or empty. */
} chat_status;
chat_status host_chat_status(host *host, const chat_name *name);

/* Drops the messages that wait, whoever sent them, and cancels the turn; a second call abandons it.
 * A chat that is not local is told how many were dropped. */
void host_chat_stop(host *host, const chat_name *name);

typedef struct stop_report {
    bool stopped;     /* A turn, or commands that outlasted theirs. */
    size_t dropped;   /* Messages that waited. */
    bool others_busy; /* Somebody else's turn runs or waits. */
    bool jobs_go_on;  /* Of the sender's earlier turns, in the chat or any of its threads. */
} stop_report;

/* The same for what is `sender`'s, and the chat is not told. With `any`, it is for whoever's turn
 * runs or is next. It also ends the commands that their earlier turns left running. */
stop_report host_chat_stop_for(host *host, const chat_name *name, const char *sender, bool any);

/* Takes up what dead processes left in a local chat: its user is told of each message that got no
 * answer, and is sent what waits. Each file goes to the `out_dir` of the host that accepted it, or
 * with `collect` to this one's. Fails if a file for this host's folder still waits. */
int host_chat_resume(host *host, const chat_name *name, bool collect, cubby_error *error);

/* Where a plugin connects: ws://HOST:PORT/ or unix:PATH. */
const char *host_address(const host *host);

/* Blocks until a plugin has registered, and gives its manifest.json, or null if it sent none. */
int host_wait_plugin(host *host, cubby_wait wait, cubby_value **manifest, cubby_error *error);

/* The client that the host's boxes come from, opened if need be. Owned by the host. */
int host_boxes(host *host, cubby_wait wait, struct client **boxes, cubby_error *error);

/* Adds a message, {role, content}, to a local chat's history; sets a key of its conversation state.
 */
int host_add_history(host *host, const char *chat, const cubby_value *message, cubby_error *error);
int host_set_state(host *host, const char *chat, const char *key, const cubby_value *value,
                   cubby_error *error);

/* What an overlay does: objects merge at every depth, and anything else replaces. */
cubby_value *host_merge_deeply(const cubby_value *base, const cubby_value *overlay);

/* As host_receive(), for a caller that holds the turn: the message is stored, and its turn starts
 * at once, beside any others of its chat. Files that the run accepts and never sends stay waiting.
 */
int host_turn_start(host *host, const host_message *message, const turn_settings *settings,
                    host_turn **turn, cubby_error *error);

/* Blocks until the run has ended and its files are delivered. Fails only if the wait ends first.
 * The outcome is {run_id, status, text, messages, files, finish_reason, usage, error}:
 *   status     "completed", "failed", "cancelled" or, by an extension, "refused"
 *   messages   the texts that the chat was given; `text` is the last, or null
 *   files      the "delivery" records
 *   error      null, or {code, message, retryable} */
int host_turn_wait(host_turn *turn, cubby_wait wait, cubby_value **outcome, cubby_error *error);

/* Asks the run to stop, as `run_get` then shows. It ends, and its commands with it, after its next
 * event (or the one with its unsent files) or 5 s. Does not block. */
void host_turn_cancel(host_turn *turn);

/* Ends the run and its commands at once, without a word to the plugin. Does not block. */
void host_turn_abandon(host_turn *turn);

/* Stores a message from any member of the turn's chat, and queues it for `steering_pull`. One that
 * names no sender is from the turn's. CUBBY_NOT_FOUND once the run has ended. */
int host_turn_steer(host_turn *turn, const host_message *message, cubby_error *error);

/* So far: {run_id, outbox, attachments: [{name, path}], box_id, reuse_key}, the last two null until
 * a box is bound. It is also what a model gets as `facts`. */
cubby_value *host_turn_facts(host_turn *turn);

void *host_turn_user(const host_turn *turn);

/* The message that the turn answers: its chat, sender and id. It points into the turn. */
host_message host_turn_message(const host_turn *turn);

/* What the policy's `may_confirm` says of the sender. False if there is none. */
bool host_is_from_admin(const host *host, const host_message *message);

/* The chat database, for the tables of the layer above. Owned by the host. */
struct database *host_database(const host *host);

/* Abandons the run if it is still going, and waits for its thread. NULL is fine. */
void host_turn_free(host_turn *turn);

/* What an interceptor may use until it returns. */
host_turn *host_call_turn(const host_call *call); /* NULL if it names no live run. */
const char *host_call_action(const host_call *call);
const cubby_value *host_call_data(const host_call *call);

/* Ends when the plugin gives the call up, the run ends or the connection drops. */
cubby_wait host_call_wait(const host_call *call);

/* Does the host's own work for the call. A stream's items are sent as they come. */
int host_call_serve(host_call *call, cubby_value **reply, cubby_error *error);

/* Sends one item, making the reply a stream. */
int host_call_send(host_call *call, const cubby_value *item, cubby_error *error);

/* Fails with exactly this text, however long, and `data` (may be NULL). Return what it returns. */
int host_call_refuse(host_call *call, cubby_text message, const cubby_value *data,
                     cubby_error *error);

/* Drops the plugin's connection, failing its runs. A loaded plugin dials again. */
void host_call_disconnect(host_call *call);

#endif
