/* The HTTP client. Any thread may send, several at once; calls block.
 *
 * It follows no redirect, so headers reach only the server that the URL names. Its messages show
 * that server's host and port, and never a header, a path or a password. It obeys the proxy
 * variables as route.h says, and trusts SSL_CERT_FILE if that is set. */
#ifndef TOOLS_HTTP_CLIENT_H
#define TOOLS_HTTP_CLIENT_H

#include <cubby/value.h>
#include <cubby/wait.h>

#define HTTP_MAX_IDLE 4

/* Keeps a few connections for later requests. It starts as zeros. */
typedef struct http_client {
    pthread_t loader; /* Not an atomic first, since clang refuses {0} for those. */
    _Atomic bool has_loader;
    void *_Atomic idle[HTTP_MAX_IDLE];
} http_client;

/* Starts to load libcurl on a thread, for which the first request would otherwise wait. For those
 * milliseconds dlopen() and pthread_create() block, and the caller must not fork or set a variable.
 */
void http_client_prepare(http_client *self);
void http_client_clear(http_client *self);

/* A file in a multipart form or, without a `field`, the whole body. */
typedef struct http_file {
    const char *field, *name;
    cubby_text content;
    const char *type;          /* Its media type. May be NULL. */
    const cubby_value *fields; /* The form's other parts, {name: text or JSON}. May be NULL. */

    /* If `fd` is above 0, the content streams from the first `size` bytes of that file. */
    int fd;
    int64_t size;
} http_file;

/* Gets a body piece by piece, on the sender's thread. It gives 1 once it wants no more, which ends
 * the request as a success. A failure that it returns is the request's. */
typedef int (*http_sink)(void *user, cubby_text piece, cubby_error *error);

typedef struct http_request {
    const char *peer; /* Who is asked, for messages: "the registry". */
    const char *url;
    size_t max_bytes; /* For the reply's `body`. */
    cubby_wait wait;

    /* Each of these may be zero. */
    const char *method;         /* Else POST with a body, and GET without. */
    const cubby_value *headers; /* ["Name: value"] */
    const cubby_value *json;    /* The body, or */
    const http_file *file;      /* this file. */
    bool direct;                /* Through no proxy. */
    bool public_only; /* To no address that route.h refuses, and on a connection of its own. */

    /* If a kept connection closes with no answer, the server may have acted. Then only a GET, or a
     * request that says this, is sent again. Any other fails. */
    bool repeatable;

    /* The longest wait for each piece of a success, for a refusal, or for the server to take more
     * of the request. */
    int64_t silence_ms;
    http_sink sink; /* Gets the body of a success, in place of the reply. */
    void *user;
    bool wants_file;           /* A web page that is not offered as a file is CUBBY_NOT_FOUND. */
    const char *wanted_header; /* The name of one that the reply is to keep. */
} http_request;

/* It starts as zeros. Clear it after a failure too. */
typedef struct http_reply {
    long status; /* 0 if none came. */
    int64_t retry_after_s;
    cubby_buffer body;
    char *location;     /* Where a redirect points, as a whole URL, or NULL. */
    char *header;       /* The value of the request's `wanted_header`, or NULL. */
    bool sent;          /* The server may have got the request, also if it failed. */
    const char *broken; /* If the request failed because its connection did, a few words on how. */
} http_reply;

#define AUTO_HTTP_REPLY CUBBY_CLEANUP(http_reply_clear)
void http_reply_clear(http_reply *self);

/* Succeeds if the server answered, whatever the status. A refusal, which is a status of 300 or
 * more, may lack the end of its body. Fails with CUBBY_UNAVAILABLE, CUBBY_TIMED_OUT,
 * CUBBY_CANCELLED, CUBBY_TOO_LARGE, or CUBBY_INVALID for a bad URL, header or address. */
int http_send(http_client *client, const http_request *request, http_reply *reply,
              cubby_error *error);

#endif
