/* The local chat host: what LangBot is to a plugin. It starts runs, serves their host calls, keeps
 * each chat's history and state, and delivers exported files exactly once. Any thread may call. */
#ifndef TOOLS_HOST_HOST_H
#define TOOLS_HOST_HOST_H

#include "box/api/client.h"

#include <cubby/value.h>
#include <cubby/wait.h>

#define HOST_MAX_FILE_BYTES ((size_t)10 << 20)
#define HOST_MAX_ATTACHMENTS 100

typedef struct host host;
typedef struct host_turn host_turn;
typedef struct host_call host_call;
struct model; /* tools/model/model.h */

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
 *   "message"   {text}, when the chat is given a finished message
 *   "delivery"  {id, chat, run_id, name, type, size, sha256, recovered} and `path`, where the file
 *               landed, or `error`, why it still waits
 *   "outcome"   what host_turn_wait() is about to give */
typedef void host_observer(void *user, host_turn *turn, const char *kind,
                           const cubby_value *record);

/* Stands in front of every host call, on that call's own thread, and may block. It calls
 * host_call_serve() to let the call through, or sets `reply` itself, or fails. */
typedef int host_interceptor(void *user, host_call *call, cubby_value **reply, cubby_error *error);

/* Asks the user about {tool, arguments, risk}, on the call's own thread, and may block. */
typedef bool host_confirmer(void *user, const cubby_value *action, cubby_wait wait);

/* All of it is borrowed while the host is open. */
typedef struct host_options {
    const char *state_dir; /* Several processes may share it. */
    const char *out_dir;   /* Where delivered files land; made when the first does. */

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
    host_confirmer *confirm;     /* For what changes anything. NULL confirms all. */
    void *user;
} host_options;

/* Starts the plugin or the listener, and does not wait for it. */
int host_open(const host_options *options, host **opened, cubby_error *error);

/* Stops the plugin and the boxes that it embeds. Free the turns first. NULL is fine. */
void host_close(host *host);

/* Where a plugin connects: ws://HOST:PORT/ or unix:PATH. */
const char *host_address(const host *host);

/* Blocks until a plugin has registered, and gives its manifest.json, or null if it sent none. */
int host_wait_plugin(host *host, cubby_wait wait, cubby_value **manifest, cubby_error *error);

/* The client that the host's boxes come from, opened if need be. Owned by the host. */
int host_boxes(host *host, cubby_wait wait, struct client **boxes, cubby_error *error);

/* Delivers the chat's files that a run accepted and never sent, because it failed or its process
 * died. Each goes to the `out_dir` of the host that accepted it, or with `collect` to this one's.
 * Fails if a file for this host's folder still waits. */
int host_deliver_waiting(host *host, const char *chat, bool collect, cubby_error *error);

/* The same after a turn has ended, with that turn's own. A turn does not do this by itself. */
int host_turn_deliver_waiting(host_turn *turn, cubby_error *error);

/* Adds a message, {role, content}, to the chat's history; sets a key of its conversation state. */
int host_add_history(host *host, const char *chat, const cubby_value *message, cubby_error *error);
int host_set_state(host *host, const char *chat, const char *key, const cubby_value *value,
                   cubby_error *error);

typedef enum host_run_kind {
    HOST_PIPELINE_RUN, /* The final message is the reply, and carries the files. */
    HOST_AGENT_RUN,    /* Only the tool `event_reply` reaches the chat. */
} host_run_kind;

/* A message from a user. Values are referenced and strings copied; only `chat` is required. */
typedef struct host_message {
    const char *chat;   /* The launcher's id; the conversation is person_CHAT, or group_CHAT. */
    const char *sender; /* NULL is the chat's id. */
    const char *sender_name; /* NULL is "User". */
    bool group;
    cubby_text text;

    /* If set, in place of `text`: [TEXT | {mention: ID, name} | {quote: TEXT, sender, name}]. Only
     * `mention` and `quote` are required. */
    const cubby_value *pieces;

    /* [{name, path} | {name, data} | {name}]: a file of the host's, read at import; bytes or a
     * string; or one that cannot be fetched. `name` defaults to the last part of `path`. */
    const cubby_value *attachments;

    host_run_kind kind;
    bool may_overlap;          /* With the chat's other turns. */
    const cubby_value *config; /* Over the manifest's defaults and a `model` of all the models. */
    const cubby_value *variables; /* Over the host's own. */

    /* Merged deeply over the finished context; anything but an object replaces. The run's authority
     * follows the result: `resources`, `context.available_apis` and `delivery.automatic_reply`. */
    const cubby_value *overlay;

    /* If set, borrowed until the turn is freed: it answers under every model id, has vision, and
     * all ids that the settings name are granted. Without host models the default id is "model". */
    struct model *model;

    const char
        *box; /* If set, the only box that the run may use, as the client's `find` takes it. */
    void *user;
} host_message;

/* What an overlay does: objects merge at every depth, and anything else replaces. */
cubby_value *host_merge_deeply(const cubby_value *base, const cubby_value *overlay);

/* Starts a run on a thread of its own. That first waits for the chat, which a turn in any process
 * has until it is freed, and then for a plugin. */
int host_turn_start(host *host, const host_message *message, host_turn **turn, cubby_error *error);

/* Blocks until the run has ended and its files are delivered. Fails only if the wait ends first.
 * The outcome is {run_id, status, text, messages, files, finish_reason, usage, error}:
 *   status     "completed", "failed" or "cancelled"
 *   messages   the texts that the chat was given; `text` is the last, or null
 *   files      the "delivery" records
 *   error      null, or {code, message, retryable} */
int host_turn_wait(host_turn *turn, cubby_wait wait, cubby_value **outcome, cubby_error *error);

/* Asks the run to stop, as `run_get` then shows. It ends, and its commands with it, after its next
 * event (or the one with its unsent files) or 5 s. Does not block. */
void host_turn_cancel(host_turn *turn);

/* Ends the run and its commands at once, without a word to the plugin. Does not block. */
void host_turn_abandon(host_turn *turn);

/* Queues input for `steering_pull`. CUBBY_NOT_FOUND once the run has ended. */
int host_turn_steer(host_turn *turn, cubby_text text, const cubby_value *attachments,
                    cubby_error *error);

/* The same from any member. It reads the message's sender, words and attachments. */
int host_turn_steer_as(host_turn *turn, const host_message *message, cubby_error *error);

/* Takes back what was queued and never pulled, as [{text, attachments}], so it is not lost. */
cubby_value *host_turn_unpulled(host_turn *turn);

/* So far: {run_id, outbox, attachments: [{name, path}], box_id, reuse_key}, the last two null until
 * a box is bound. It is also what a model gets as `facts`. */
cubby_value *host_turn_facts(host_turn *turn);

void *host_turn_user(const host_turn *turn);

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
