/* The host, a turn and a call, as the host's own files see them. */
#ifndef TOOLS_HOST_INTERNAL_H
#define TOOLS_HOST_INTERNAL_H

#include "box/api/client.h"
#include "tools/host/attachment.h"
#include "tools/host/calls/jobs.h"
#include "tools/host/chat/chat.h"
#include "tools/host/host.h"
#include "tools/host/plugin/port.h"
#include "tools/host/store/history.h"
#include "tools/host/store/spool.h"
#include "tools/host/turn/scope.h"

#include <cubby/encoding.h>

#define BOX_DOOR "chat"
#define TURN_MAX_FILES 100
#define OUTBOX_FORMAT "/workspace/outbox/%s"
#define CHAT_FILE_TOOL "get_chat_file"
#define RELAY_ERROR_NAME "ActionCallError"
#define RELAY_TIMEOUT_NAME "ActionCallTimeoutError"

struct host {
    host_options options;
    int folder_fd; /* STATE/chat */
    database *database;
    spool spool;
    port *port;
    char holder[CUBBY_UUID_SIZE]; /* Claimed while it is open, and on its rows in the tables. */
    int holder_claim;
    cubby_cancel *closing;
    cubby_cancel *sends_cut; /* A little later. */
    chats chats;

    pthread_t boxes_opener;
    bool has_boxes_opener;
    pthread_mutex_t boxes_lock;
    engine_settings engine;
    client *boxes;
    cubby_value *tools;
    jobs jobs;

    pthread_mutex_t lock; /* For the rest, and the marked parts of each turn. */
    host_turn *live_turns;
    int64_t queries;
    size_t picture_bytes; /* Of fetched pictures that turns hold. */
};

struct host_turn {
    host *host;
    char id[CUBBY_UUID_SIZE];
    int64_t query_id;
    pthread_t thread; /* Unless it is from the chat's queue. */
    bool is_queued;
    cubby_cancel *abandoned; /* Nobody waits for the run any more. */
    cubby_cancel *stopping;  /* That, or the user has cancelled it. */

    /* The message, as the inbox has it or gather.h gives it, and what words.h makes of it. */
    chat *chat;
    cubby_value *message, *words;
    const char *sender;

    /* Its settings. */
    cubby_value *config, *variables, *overlay;
    const char *box;
    host_run_kind kind;
    struct model *model;
    attachment_source source;
    void *user;

    /* Set by the turn's thread before the run is live. */
    int run_claim, chat_claim;
    plugin_link link;
    cubby_value *context, *conversation_id, *parsed_state;
    const char *conversation; /* Points into that id. */
    cubby_value *scope;       /* For turn/scope.c. */
    cubby_value *offered;     /* The extensions' tools: {name: {extension, changes}}. */
    cubby_value *notes;       /* The host's paragraphs for the prompt. */

    /* Read-only folders of the machine for its box: [{source, path}]. */
    cubby_value *folders;

    /* The turn's thread only. */
    cubby_value *last_delta, *finish_reason, *usage, *failure;
    bool answered;

    _Atomic bool has_asked_model;

    /* Under the host's lock. */
    pthread_cond_t changed; /* Each turn's own, so that a call's end wakes no other turn. */
    host_turn *next_live;
    host_call *calls;
    bool ended;
    int64_t cancel_requested_at;
    cubby_value *steering;    /* Messages that the run has not pulled. */
    cubby_value *unanswered;  /* Its own message and those pulled, until they are done. */
    bool owes_sync;           /* It has stored history or state since its last sync. */
    cubby_value *acquired;    /* {box id: reuse key} */
    cubby_value *box_id;      /* Once bound. */
    cubby_value *attachments; /* All that have a ref, in its order. */
    size_t picture_bytes;     /* Its share of the host's. */
    cubby_value *imported;    /* {ref: item} */
    cubby_value *messages;    /* Texts that the chat was given. */
    cubby_value *deliveries;  /* Their records. */
    cubby_value *outcome;
    cubby_error refusal; /* If an extension has not admitted the turn, or one of its calls. */

    /* Held for the whole of an import, an export or a send. */
    pthread_mutex_t files_lock;
    cubby_value *exported; /* {id: the spool's file, with `path`} */
    int64_t refused_bytes; /* Of the last file that the chat was told is too large. */
    cubby_value *sent;     /* {id: true} */
    size_t files_lost;     /* That could not be brought in. */
};

struct host_call {
    host *host;
    host_turn *turn;
    rpc_request *request;
    const cubby_value *data;
    cubby_cancel *cancel;
    cubby_wait wait;      /* Within the action's own limit, while it is served. */
    cubby_value *refusal; /* {message, data}, if the failure is more than its error. */
    host_call *next_of_turn;
};

/* host.c */
void host_observe_take(host *host, host_turn *turn, const char *kind, cubby_value *record);
int host_box_tools(host *host, cubby_wait wait, const cubby_value **tools, cubby_error *error);

/* extension.c */
int extensions_start(host *host, cubby_error *error);
void extensions_stop(host *host);
void extensions_chat_closed(host *host, const chat_name *name);
int extensions_admit(host_turn *turn, cubby_error *error);

/* Adds to a run's resources, and to the turn's notes. */
void extensions_offer(host_turn *turn, const cubby_value *operations, cubby_value *granted,
                      cubby_value *skills, cubby_wait wait);

/* For a tool that the turn has in `offered`. */
int extensions_call(host_call *call, const char *name, const cubby_value *parameters,
                    cubby_value **reply, cubby_error *error);

/* turn/turn.c. A turn is made, which does not block, then given its settings, and run. */
int turn_new(chat *chat, const cubby_value *message, host_turn **turn, cubby_error *error);
void turn_configure(host_turn *turn, const turn_settings *settings);
void turn_free(host_turn *turn);

/* Ends the turn, and fails, if its sender has been let out. */
int turn_check_sender(host_turn *turn, cubby_error *error);

/* turn/run.c. Running blocks until the turn has its outcome. */
void turn_run(host_turn *turn);

/* turn/record.c: what a turn stores, each in one transaction. */
int turn_record_start(host_turn *turn, cubby_error *error);

/* Steering messages that the run has pulled, with an `item` for each. */
int turn_record_input(host_turn *turn, const cubby_value *messages, const cubby_value *items,
                      cubby_error *error);

/* The run's first finished message, for the history and, in a pipeline run, for the chat. */
void turn_record_answer(host_turn *turn, const cubby_value *message);

/* Gives the chat a finished message. */
void turn_say(host_turn *turn, const cubby_value *text);
void turn_record_end(host_turn *turn, const cubby_value *outcome);

/* turn/files.c. Accepts files that are in the run's spool folder: all of them, or none. */
int turn_accept_files(host_turn *turn, const cubby_value *files, cubby_error *error);

/* With `files_lock` held: checks a list of exported files' ids, and sends them. */
int turn_check_file_ids(host_turn *turn, const cubby_value *file_ids, cubby_error *error);
int turn_send_files(host_turn *turn, const cubby_value *file_ids, cubby_error *error);

/* Delivers a local chat's waiting files. `turn` has ended, or is NULL. */
int chat_deliver_waiting(chat *chat, host_turn *turn, bool collect, cubby_error *error);

/* turn/steering.c */
bool turn_takes_steering(host_turn *turn);
int turn_steer(host_turn *turn, const cubby_value *message, cubby_error *error);

/* Takes back the messages that the run never pulled. */
cubby_value *turn_unpulled(host_turn *turn);

/* turn/background.c. A network chat's message, with what it replies to and what its group said and
 * posted before it, as pieces and attachments. Blocks. */
cubby_value *background_add(host_turn *turn, const cubby_value *message, cubby_wait wait);

/* What the message's turn will bring in, as far as that is known without asking its platform. */
turn_load background_load(chat *self, const cubby_value *message);

/* A row of the group's talk, as a model is shown it. */
cubby_value *background_line(const cubby_value *row, size_t max_text_bytes);

/* turn/pictures.c. The attachments, with the pictures fetched that the run can see only if they are
 * inline. The turn holds those until it is freed. Blocks. */
cubby_value *pictures_fetch(host_turn *turn, const cubby_value *config,
                            const cubby_value *attachments, cubby_wait wait);
void pictures_release(host_turn *turn);

/* calls/import.c. The tool CHAT_FILE_TOOL as a resource, or NULL if it is of no use to the turn. */
cubby_value *chat_file_tool(host_turn *turn, const cubby_value *operations);
int chat_file_call(host_call *call, const cubby_value *parameters, cubby_value **reply,
                   cubby_error *error);

/* context.c */
int context_build(host_turn *turn, cubby_wait wait, cubby_value **context, cubby_error *error);
cubby_value *context_steering_items(host_turn *turn, const cubby_value *queued);

/* The owner of a scope's state in this run; its `subject` is NULL for an unknown scope. */
state_owner context_state_owner(const host_turn *turn, const char *scope);

/* grants.c: the run's settings, and what they and the manifest entitle it to. */
cubby_value *grants_config(const host_turn *turn);
int grants_resources(host_turn *turn, const cubby_value *config, cubby_wait wait,
                     cubby_value **resources, cubby_error *error);
cubby_value *grants_platform(void);
cubby_value *grants_apis(const host_turn *turn);
cubby_value *grants_prompt(const host_turn *turn);
bool grants_vision(const host_turn *turn, const cubby_value *resources);
struct model *grants_model(const host_turn *turn, const char *id);

/* The item of a list of resources whose `key` is `id`, or NULL. */
const cubby_value *grants_find(const cubby_value *list, const char *key, cubby_text id);

/* The granted resource of a `kind` ("model", "tool" or "knowledge_base"), or LangBot's refusal. */
int grants_check(const host_turn *turn, const char *kind, const char *id, const char *operation,
                 const cubby_value **resource, cubby_error *error);

/* events.c. Gives 1 when the event ends the run. */
int event_handle(host_turn *turn, const cubby_value *event, cubby_error *error);
void event_stream_end(host_turn *turn);

bool turn_is_pipeline(const host_turn *turn);

/* calls.c, and the handlers that its table names. */
int call_dispatch(void *user, rpc_request *request, cubby_value **reply, cubby_error *error);

typedef int call_handler(host_call *call, cubby_value **reply, cubby_error *error);
call_handler serve_invoke_llm, serve_invoke_llm_stream, serve_count_tokens, serve_invoke_rerank,
    serve_retrieve;
call_handler serve_tool_detail, serve_call_tool, serve_platform_api;
call_handler serve_prompt, serve_history_page, serve_state_get, serve_state_set, serve_run_get,
    serve_steering_pull;
call_handler serve_box_status, serve_acquire_box, serve_bind_box, serve_import, serve_export;

/* Stores a key for the run, as `state_set` and the event `state.updated` do. */
int turn_state_set(host_turn *turn, const cubby_value *data, cubby_error *error);

/* box_calls.c: the client and the id of the run's box, which last as long as the turn. */
int turn_bound_box(host_turn *turn, client **boxes, const char **box_id, cubby_error *error);

#endif
