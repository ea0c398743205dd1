/* The one websocket to NapCat, which events and the answers to calls share. One thread connects,
 * reads and disconnects. Any other may call meanwhile. */
#ifndef TOOLS_BOT_PLATFORMS_ONEBOT_LINK_H
#define TOOLS_BOT_PLATFORMS_ONEBOT_LINK_H

#include "tools/bot/platform_type.h"
#include "tools/http/websocket.h"

#include <sys/queue.h>

#define ONEBOT_CALL_MS 30000

typedef struct onebot_link {
    platform_login login;
    pthread_mutex_t lock;
    pthread_cond_t opened;
    http_websocket connection; /* Only the reader changes it. */
    LIST_HEAD(, waiting_call) calls;
    int64_t last_echo;
} onebot_link;

void onebot_link_init(onebot_link *self, const platform_login *login);
void onebot_link_clear(onebot_link *self);

int onebot_connect(onebot_link *self, cubby_wait wait, cubby_error *error);

/* Fails the calls that wait. */
void onebot_disconnect(onebot_link *self);

/* Reads one frame. It gives an event, or the answer to a post, or NULL if a call took the frame or
 * it could not be read. CUBBY_DENIED if NapCat refuses the token. */
int onebot_read(onebot_link *self, cubby_wait wait, cubby_value **frame, cubby_error *error);

/* Does not block. The answer comes to the reader, with the action's name as its `echo`. `params`
 * may be NULL. */
int onebot_post_take(onebot_link *self, const char *action, cubby_value *params,
                     cubby_error *error);

/* Blocks, so it is not for the reader. Gives the answer's `data`, or fails as onebot_result(). */
int onebot_call_take(onebot_link *self, const char *action, cubby_value *params, int64_t limit_ms,
                     cubby_wait wait, cubby_value **data, cubby_error *error);

/* Whether a call failed because NapCat said no, and not because it said nothing. */
bool onebot_answered(int code);

#endif
