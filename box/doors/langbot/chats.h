/* Which chat a box is for. LangBot names a box by a hash of its reuse key, so the key itself is
 * known only where Cubby's agent has said it. Such a key is BOT:KEY, and the box keeps it in its
 * spec, as notes.chat = {name, plain_key}. Any thread. */
#ifndef BOX_DOORS_LANGBOT_CHATS_H
#define BOX_DOORS_LANGBOT_CHATS_H

#include "box/engine/engine.h"

#include <cubby/encoding.h>

#define CHAT_PREFIX "runner-"

typedef struct chat_session {
    char id[sizeof CHAT_PREFIX + CUBBY_SHA256_HEX_SIZE];
} chat_session;

/* The lease that LangBot opens for a reuse key. */
chat_session chat_session_of(cubby_text key);

/* Whether a lease is a chat's, and not an MCP server's. */
bool chat_has_session(const char *session_id);

/* Whether the agent, or the operator, has named the box's chat. */
bool chat_is_named(box *home);

/* Names it, unless it has a name. */
int chat_name(box *home, const cubby_value *name, const cubby_value *plain_key, cubby_error *error);

#endif
