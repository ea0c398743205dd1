/* Which chat a box is for. LangBot names a box by a hash of its reuse key, so the key itself is
 * known only where Cubby's agent has said it. Such a key is BOT:KEY, and the box keeps it in its
 * spec, as notes.chat = {name, plain_key, title?, member?}. The last two are what people call the
 * chat, and the member whose own box it is. They are only ever shown. Any thread. */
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

/* From the agent's request: names it, unless it has a name, and keeps the latest title and member.
 */
int chat_note_names(box *home, const cubby_value *asked, cubby_error *error);

/* The audit log's record of the turn that such a request begins, or NULL if it names no sender. */
cubby_value *chat_turn_record(box *home, const cubby_value *asked);

#endif
