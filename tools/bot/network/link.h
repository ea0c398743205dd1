/* A websocket of JSON frames, which a platform's events and the answers to calls share. One thread
 * connects, reads and disconnects. Any other may call meanwhile. It starts as zeros but for the
 * first two members. */
#ifndef TOOLS_BOT_NETWORK_LINK_H
#define TOOLS_BOT_NETWORK_LINK_H

#include "tools/http/websocket.h"

#include <sys/queue.h>

typedef struct json_link {
    const char *peer;   /* For messages. */
    const char *id_key; /* The member of a call that comes back in its answer. */

    pthread_mutex_t lock;
    pthread_cond_t opened;
    http_websocket connection; /* Only the reader changes it. */
    LIST_HEAD(, waiting_call) calls;
    int64_t last_id;
} json_link;

/* The token, unless it is empty, goes as a bearer's. CUBBY_DENIED if that is refused. */
int link_connect(json_link *self, const char *url, const char *token, cubby_wait wait,
                 cubby_error *error);

/* Fails the calls that wait. */
void link_disconnect(json_link *self);

/* Replaces `frame` by the next one that no call waits for. One that is too deep is read as
 * events_parse() does, and one that is too large or is not JSON is logged and passed over. */
int link_read(json_link *self, cubby_wait wait, cubby_value **frame, cubby_error *error);

/* The same, for as long as the peer lives. After `quiet_ms` it posts `probe`, and then something
 * must come within `answer_ms`. */
int link_read_probing(json_link *self, const cubby_value *probe, int64_t quiet_ms,
                      int64_t answer_ms, cubby_wait wait, cubby_value **frame, cubby_error *error);

/* Does not block. Any answer comes to the reader, so the frame's id must not be a number. */
int link_post_take(json_link *self, cubby_value *frame, cubby_error *error);

/* Gives the frame an id, and blocks for the answer, so it is not for the reader. */
int link_call_take(json_link *self, cubby_value *frame, cubby_wait wait, cubby_value **answer,
                   cubby_error *error);

#endif
