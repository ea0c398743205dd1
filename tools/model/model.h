/* A language model behind the host's invoke_llm, invoke_llm_stream and count_tokens. Requests and
 * replies are those calls' own values. Any thread may call, several at once; calls block. */
#ifndef TOOLS_MODEL_MODEL_H
#define TOOLS_MODEL_MODEL_H

#include <cubby/value.h>
#include <cubby/wait.h>

typedef struct model model;

typedef struct model_server {
    const char *url;  /* A base, such as http://127.0.0.1:11434/v1. */
    const char *name; /* The model's name there. */

    /* Each of these may be NULL. */
    const char *key;           /* No error ever shows it. */
    const char *key_variable;  /* Where the key comes from, for messages. */
    const char *api;           /* A dialect's name; else the one that suits the URL. */
    const char *reasoning;     /* The level of a call that names none. */
    const cubby_value *fields; /* Added to each request, under a call's `extra_args`. */
} model_server;

/* Copies the settings and connects to nothing yet. CUBBY_INVALID for a bad URL, API or key. */
int model_open_server(const model_server *settings, model **opened, cubby_error *error);

/* A script plays the model, one reply a call; docs/testing.md has the format. */
int model_open_script(const char *path, model **opened, cubby_error *error);

/* The same from a script's array of replies, which is checked here. */
int model_open_replies(const cubby_value *replies, model **opened, cubby_error *error);

/* Starts, beside the caller, what the first call would wait for. See http_client_prepare(). */
void model_prepare(model *self);

/* No call may be running. Takes NULL. */
void model_close(model *self);

typedef struct model_call {
    /* As the plugin sent it: {llm_model_uuid, messages, funcs, extra_args, reasoning_level,
     * remove_think, timeout}. `timeout` is the seconds that a server may stay silent. */
    const cubby_value *request;

    /* What only the run knows, for a script to refer to; may be NULL:
     * {run_id, outbox, attachments: [{name, path}]}, the attachments being those imported so far
     * in this run, in the message's order. */
    const cubby_value *facts;

    cubby_wait wait;
} model_call;

/* Gets each item of invoke_llm_stream, on the caller's thread: {chunk}, the last with is_final,
 * then maybe {usage}. A failure that it returns ends the call. */
typedef int (*model_sink)(void *user, const cubby_value *item, cubby_error *error);

/* Both fail with CUBBY_CANCELLED, CUBBY_TIMED_OUT (slow), CUBBY_UNAVAILABLE (down), CUBBY_DENIED
 * (the key), CUBBY_TOO_LARGE (the message then starts "Context length exceeded", if that is the
 * cause, and goes on with " (window: N tokens)" if that is known), CUBBY_INVALID (a malformed
 * request or reply) or CUBBY_REMOTE. Pass the message on to the plugin as it is. */
int model_stream(model *self, const model_call *call, model_sink sink, void *user,
                 cubby_error *error);

/* Gives invoke_llm's reply: {message, usage?}. */
int model_invoke(model *self, const model_call *call, cubby_value **reply, cubby_error *error);

/* count_tokens' answer for a request's `messages` and `funcs`, by estimate. */
int64_t model_count_tokens(const cubby_value *request);

/* The same for an answer, in two steps, since a chunk may hold less than a token: the weight of a
 * message or a chunk, and the tokens in a sum of weights. */
int64_t model_weigh_answer(const cubby_value *part);
int64_t model_tokens_of_weight(int64_t weight);

#endif
