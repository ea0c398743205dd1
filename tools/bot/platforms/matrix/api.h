/* One login on a homeserver, and calls to it. Any thread; calls block. */
#ifndef TOOLS_BOT_PLATFORMS_MATRIX_API_H
#define TOOLS_BOT_PLATFORMS_MATRIX_API_H

#include "tools/bot/platform_type.h"
#include "tools/http/client.h"

#define MATRIX_PEER "the homeserver"
#define MATRIX_ROOM "/client/v3/rooms/%"

typedef struct matrix {
    platform_login login;
    cubby_value *headers;
    http_client http;
    int64_t opened_at_ms; /* Since the epoch. */
    _Atomic int64_t max_upload_bytes;
    int stuck_count; /* Syncs in a row of which some room could not be read. The listener's. */

    pthread_mutex_t lock;
    cubby_value *bot_id;
    cubby_value *rooms; /* {room: members} */
    size_t member_count;
} matrix;

typedef struct matrix_request {
    const char *method;
    const char *path; /* After /_matrix. Each % is the next of `parts`, escaped. */
    const char *parts[4];

    /* Each of these may be zero. */
    const cubby_value *json;
    const http_file *file;
    int event_depth; /* As for matrix_json_parse(), if the reply has events. */
    size_t max_bytes;
    int64_t silence_ms;
    int64_t *retry_after_ms;
} matrix_request;

cubby_value *matrix_url(const matrix *self, const matrix_request *request);

/* `reply` may be NULL. A refusal is CUBBY_DENIED for the token, CUBBY_BUSY for a rate limit, and
 * CUBBY_NOT_FOUND, CUBBY_INVALID or CUBBY_TOO_LARGE if it will not pass. The rest, which includes
 * what is not a homeserver's reply at all, is CUBBY_REMOTE. */
int matrix_call(matrix *self, const matrix_request *request, cubby_value **reply, cubby_wait wait,
                cubby_error *error);

/* The bot's own id, which lasts as long as `self`. Only the first call asks. */
int matrix_identify(matrix *self, const char **bot_id, cubby_wait wait, cubby_error *error);

int matrix_get_event(matrix *self, const char *room, const char *id, cubby_value **event,
                     cubby_wait wait, cubby_error *error);

/* A page of a room's events, newest first: {chunk, end}. `from` and `to` are tokens, or NULL. */
int matrix_get_page(matrix *self, const char *room, const char *filter, const char *from,
                    const char *to, cubby_value **page, cubby_wait wait, cubby_error *error);

/* Learns `max_upload_bytes`, which is 0 if the server names no limit. */
int matrix_read_upload_limit(matrix *self, cubby_wait wait, cubby_error *error);

#endif
