/* What is given to the host: a user's message, and the settings of its turn. */
#ifndef TOOLS_HOST_MESSAGE_H
#define TOOLS_HOST_MESSAGE_H

#include "tools/host/platform.h"

struct model; /* tools/model/model.h */

/* Values are referenced and strings copied. Only the chat's id is required. */
typedef struct host_message {
    chat_name chat;
    const char *id;          /* The platform's. A second message of this chat and id is dropped. */
    const char *cursor;      /* Stored with the message, for the platform's next `listen`. */
    const char *sender;      /* NULL is the chat's id. */
    const char *sender_name; /* NULL is "User". */
    const char *chat_title;  /* A group's name, if the platform knows it. */
    int64_t sent_at_ms;      /* Since the epoch, by the platform's clock. 0 is now. */
    cubby_text text;

    /* If set, what the agent is given in place of `text`: [TEXT | {mention: ID, name} |
     * {quote: TEXT, sender, name}]. Only `mention` and `quote` are required. */
    const cubby_value *pieces;

    /* [{name, path} | {name, data} | {name, size, remote} | {name}]: a file of the host's, read at
     * import; bytes or a string, on the local account; one for the platform to fetch, with the size
     * that it claims; or one that cannot be had. `name` defaults to the last part of `path`. A
     * voice note also has `voice`: true, or a second attachment in a format for a speech server. */
    const cubby_value *attachments;

    bool overheard;    /* In a group, it does not mention the bot or, that we know, reply to it. */
    const char *album; /* The same in each of several messages that were sent as one. */

    /* The id of the message that it replies to. If the platform gave that one too, `quoted` is what
     * its `look_up` would give. */
    const char *reply_to;
    const cubby_value *quoted;

    /* If the platform cannot read the message, words for its sender. It gets these and no turn, or
     * nothing if it is also `overheard`. A run of such messages gets them once an hour. */
    const char *unreadable;

    /* A question's key, as from a button. Then the message is that question's answer, or nothing.
     */
    const char *answers;
} host_message;

/* Its `sender`, or what stands for one that is NULL. */
const char *host_message_sender(const host_message *message);

/* From an object's id, sender, sender_name, sent_at_ms, text, pieces, attachments, album and
 * reply_to. It points into the arguments. */
host_message host_message_view(chat_name name, const cubby_value *message);

typedef enum host_run_kind {
    HOST_PIPELINE_RUN, /* The final message is the reply, and carries the files. */
    HOST_AGENT_RUN,    /* Only the tool `event_reply` reaches the chat. */
} host_run_kind;

/* Values are referenced, and the rest is borrowed until the turn is freed. All may be left out. */
typedef struct turn_settings {
    host_run_kind kind;
    const cubby_value *config; /* Over the manifest's defaults and a `model` of all the models. */
    const cubby_value *variables; /* Over the host's own. */

    /* Merged deeply over the finished context; anything but an object replaces. The run's authority
     * follows the result: `resources`, `context.available_apis` and `delivery.automatic_reply`. */
    const cubby_value *overlay;

    /* It answers under every model id, has vision, and all ids that the settings name are granted.
     * Without host models the default id is "model". */
    struct model *model;

    const char *box; /* The only box that the run may use, as the client's `find` takes it. */
    void *user;
} turn_settings;

#endif
