/* One request to the LangSmith API, and the API's ways of reading and answering. */
#ifndef BOX_DOORS_LANGSMITH_CALL_H
#define BOX_DOORS_LANGSMITH_CALL_H

#include "box/doors/langsmith/captures.h"
#include "box/doors/langsmith/commands.h"
#include "box/service/door.h"

#define LANGSMITH_DOOR "langsmith"
#define LANGSMITH_PREFIX "/api/v2/sandboxes"

typedef struct langsmith_state {
    const door_context *context;
    command_table *commands;
    capture_table *captures;
    pthread_mutex_t settings_lock; /* Held from reading a box's notes to storing them. */
} langsmith_state;

typedef struct api_call {
    langsmith_state *state;
    door_request *request;
    cubby_wait wait;
    const char *name;  /* What the path names. */
    box *box;          /* That box, if the route is a box's. */
    cubby_value *body; /* An object, if the route takes JSON. */

    /* For a failure, in place of what its code gives. */
    int status;
    const char *error_type;

    bool answered;
} api_call;

typedef int api_handler(api_call *call, cubby_error *error);

/* Picks the status and the type of the failure `code`, and returns it. */
int api_fail_as(api_call *call, int status, const char *error_type, int code);

/* The body of a refusal. A NULL type is the status's usual one. */
cubby_value *api_refusal(int status, const char *error_type, const cubby_error *error);

/* Answers with the failure. */
int api_reject(api_call *call, cubby_error *error);

int api_reply_take(api_call *call, int status, cubby_value *body, cubby_error *error);
int api_reply_stream(api_call *call, int status, const char *content_type, int64_t size,
                     cubby_error *error);

/* Answers with the page of `all` that the query asks for, under `key`. */
int api_reply_page(api_call *call, const char *key, const cubby_value *all, int64_t default_size,
                   cubby_error *error);

#endif
