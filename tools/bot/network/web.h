/* One login's calls to a platform's JSON API. Any thread; calls block. No failure's message holds
 * the token, so each may be logged or shown in a chat. */
#ifndef TOOLS_BOT_NETWORK_WEB_H
#define TOOLS_BOT_NETWORK_WEB_H

#include "tools/bot/platform_type.h"
#include "tools/http/client.h"

typedef struct web_refusal {
    long status;       /* Of HTTP, or the platform's own number. 0 is any. */
    const char *part;  /* Of what the platform says. */
    int code;          /* As platform.h asks for. */
    const char *words; /* NULL if the platform's own are clear enough. */
} web_refusal;

/* How a platform's answers are written. */
typedef struct web_dialect {
    const char *peer;                 /* For messages: "the homeserver". */
    const char *stranger;             /* What is said of an answer that is none of this API's. */
    const char *ok_key;               /* The member that is true in each success. May be NULL. */
    const char *code_key, *words_key; /* Of a refusal. The first may be NULL. */
    const char *wait_path;            /* How long a refusal asks to wait, */
    int64_t wait_unit_ms;             /* in these. */

    /* The first that fits, and the last has no `part`. With no fit, it may pass: CUBBY_REMOTE. */
    const web_refusal *refusals;
} web_dialect;

/* Fails as the table says. `what` was refused, and `secret` is kept out of the message. */
int web_explain(const web_dialect *dialect, const char *secret, const char *what, long status,
                const char *said, cubby_error *error);

/* The first member of a platform's `user`. */
typedef struct web_api {
    const web_dialect *dialect;
    platform_login login;
    const char *secret;   /* The token, or the part of it that is not public. */
    cubby_value *headers; /* For each call. The platform may set them. */
    http_client http;
} web_api;

/* For a platform's `open` and `close`. What follows the `web_api` in `size` starts as zeros. */
int web_open(const web_dialect *dialect, const platform_login *login, size_t size, void **opened,
             cubby_error *error);
void web_close(void *user);

typedef struct web_request {
    const char *method; /* NULL is POST with a body, and GET without. */
    const char *path;   /* After the url. Each % is the next of `parts`, escaped; * is the token. */
    const char *parts[4];

    /* Each of these may be zero. */
    cubby_value *json; /* Taken. The body, or the fields of the file's form. */
    const http_file *file;
    bool repeatable;         /* As in an http_request. */
    int64_t *retry_after_ms; /* Gets what the platform asks for. */
    int event_depth;         /* As for events_parse(), if the answer has what strangers wrote. */
    size_t max_bytes;        /* Else 1 MiB. */
    int64_t silence_ms;      /* Else a minute. */
    cubby_buffer *unread;    /* Gets the start of a success that is too large, or is not JSON. */
} web_request;

/* `answer`, which may be NULL, is replaced by what came, also by a refusal. */
int web_call_take(web_api *self, web_request request, cubby_value **answer, cubby_wait wait,
                  cubby_error *error);

cubby_value *web_url(const web_api *self, const char *path, const char *const *parts);

/* For a platform's `fetch`, as http_download() with the login's url as `home`. */
int web_download(web_api *self, const char *url, platform_sink *sink, void *sink_user,
                 cubby_wait wait, cubby_error *error);

#endif
