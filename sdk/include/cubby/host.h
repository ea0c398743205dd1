/* Typed calls to the chat host, and the error frame that a refusal may carry.
 *
 *     CUBBY_AUTO_REQUEST cubby_request request = cubby_request_box_status();
 *     CUBBY_AUTO_VALUE cubby_value *status = NULL;
 *     CUBBY_TRY(cubby_request_call(&request, run, cubby_run_wait(run), &status, error));
 *
 * To make calls together, send each and then finish each. One thread at a time for a request. */
#ifndef CUBBY_HOST_H
#define CUBBY_HOST_H

#include <cubby/run.h>

typedef struct cubby_request {
    const struct cubby_action *action; /* NULL in an empty request. */
    cubby_value *data;
    int64_t timeout_ms;  /* The action's own limit. It may be changed before sending. */
    int64_t deadline_ms; /* When the reply, or a stream's next item, is overdue. */
    cubby_call *call;    /* Once sent, for cubby_call_wait_any; NULL if sending failed. */
    cubby_error unsent;  /* Why sending failed. */
} cubby_request;

/* Abandons the call if it still stands, and leaves the request empty. */
#define CUBBY_AUTO_REQUEST CUBBY_CLEANUP(cubby_request_clear)
void cubby_request_clear(cubby_request *request);

/* Whether the run's `available_apis` has `name`, such as "box", "state" or "history_page". */
bool cubby_host_offers(const cubby_run *run, const char *name);

/* Starts the call. A failure is kept for `finish` or `next` to report: CUBBY_DENIED if the host
 * does not offer the action to this run. */
void cubby_request_send(cubby_request *request, cubby_run *run, cubby_wait wait);

/* Blocks for the result that is named beside each request below; `result` may be NULL. A refusal
 * is CUBBY_REMOTE, and a reply of another shape CUBBY_INVALID. */
int cubby_request_finish(cubby_request *request, cubby_wait wait, cubby_value **result,
                         cubby_error *error);

/* The same for a stream: gives 1 with an item, or 0 at its end. */
int cubby_request_next(cubby_request *request, cubby_wait wait, cubby_value **item,
                       cubby_error *error);

/* Send and finish. */
int cubby_request_call(cubby_request *request, cubby_run *run, cubby_wait wait,
                       cubby_value **result, cubby_error *error);

typedef struct cubby_model_query {
    const char *model;
    const cubby_value *messages;
    const cubby_value *tools; /* [{name, human_desc, description, parameters}], or NULL. */
    const char *reasoning;    /* A level such as "low"; NULL for the provider's default. */
    bool remove_think;
    int64_t timeout_ms; /* For the answer, or for each chunk; 0 for the host's default. */
} cubby_model_query;

cubby_request cubby_request_model(const cubby_model_query *query);  /* {message, usage} */
cubby_request cubby_request_stream(const cubby_model_query *query); /* Items {chunk} or {usage} */
cubby_request cubby_request_tokens(const cubby_model_query *query); /* An integer */

/* [{id, content, metadata, distance, score}]; [{index, relevance_score}] */
cubby_request cubby_request_retrieve(const char *base, cubby_text query, int64_t top_k);
cubby_request cubby_request_rerank(const char *model, cubby_text query,
                                   const cubby_value *documents, int64_t top_k);

/* {name, description, parameters}; whatever the tool gives */
cubby_request cubby_request_tool_detail(const char *name);
cubby_request cubby_request_tool(const char *name, const cubby_value *parameters);

/* A list of messages. */
cubby_request cubby_request_prompt(void);

/* {items, next_cursor, has_more}: what follows the cursor `after`, oldest first, or without one
 * the latest items, newest first. A page holds 100 at most. */
cubby_request cubby_request_history(const char *conversation, const char *after, int64_t limit);

/* The stored value, or null; {success} */
cubby_request cubby_request_state_get(const char *scope, const char *key);
cubby_request cubby_request_state_set(const char *scope, const char *key, const cubby_value *value);

/* {status, cancel_requested_at}; [{event, input, actor}] */
cubby_request cubby_request_run_status(const char *run_id);
cubby_request cubby_request_steering(void);

/* {available, reason, required_reuse_key, ...}; the box's id; the run's outbox */
cubby_request cubby_request_box_status(void);
cubby_request cubby_request_box_acquire(const char *reuse_key);
cubby_request cubby_request_box_bind(const char *box_id);

/* [{id, name, type, size, path}] for a list of attachments' refs, or for all if it is NULL. */
cubby_request cubby_request_box_import(const cubby_value *refs);

/* {warning, items: [{id, name, type, size}]}, listing every file of the run not yet sent. */
cubby_request cubby_request_box_export(const cubby_value *paths);

/* Why no host exports from `path`, as words that follow the path; or NULL. */
const char *cubby_export_path_fault(const char *path);

/* Sends exported files to the chat, in a run that is granted `event_reply`. */
cubby_request cubby_request_send_files(const cubby_value *file_ids);

/* An error frame carries {code, message, retryable, details} through relays that keep only text. */
#define CUBBY_FRAME_PREFIX "LANGBOT_EXPORT_V1:"
#define CUBBY_FRAME_MAX_CHARS 16384

/* Appends the text of a frame. */
int cubby_frame_write(cubby_buffer *out, const cubby_value *frame, cubby_error *error);

/* The frame of a refusal {message, data}, as cubby_call_failure gives it: from the message if that
 * is one whole frame, else `data.error`. The caller frees it. NULL if neither has a code. */
cubby_value *cubby_frame_read(const cubby_value *failure);

#endif
