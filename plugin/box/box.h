/* Whether a run may use a box, and getting one the first time it is needed. */
#ifndef PLUGIN_BOX_BOX_H
#define PLUGIN_BOX_BOX_H

#include "plugin/link.h"
#include "plugin/settings.h"

#define BOX_INBOX "/workspace/inbox"

/* Our host's tool that brings a file of the chat into the box. */
#define BOX_CHAT_FILE_TOOL "get_chat_file"

struct box {
    struct link *link;
    const struct settings *settings;
    cubby_value *names;  /* For the reuse key. */
    bool needed;         /* If not, the sandbox tools are withheld. */
    bool unlisted;       /* Its sender is not in box-allowed-senders. */
    bool publishes;      /* All who have spoken in the run may publish a skill. */
    bool barred;         /* Someone who may not use a box has joined the run. */
    bool disowned;       /* The host no longer accepts the run's authority. */
    bool waited_in_vain; /* The box service stayed away, so later calls fail at once while it does.
                          */
    bool asked_runtime, own_workspace; /* See runtime_inbox(). */
    bool surveyed;                     /* See survey_latest(). */
    cubby_request surveying;
    cubby_value *survey;
    cubby_value *bots; /* See box_bots(). */
    cubby_value *id;
    cubby_value
        *outbox; /* The run's folder for files that the agent itself sends; NULL until prepared. */
    size_t stored; /* Attachments of later messages, so far. */
};

void box_init(struct box *box, struct link *link, const struct settings *settings);
void box_clear(struct box *box);

/* Whether one of `resources.tools` works inside the box. */
bool box_owns_tool(const cubby_value *tool);

/* Whether it is an MCP server's, which the host runs with more rights than a box has. */
bool box_tool_is_outside(const cubby_value *tool);

/* Whether this run must not be offered one of `resources.tools`. */
bool box_withholds_tool(const struct box *box, const cubby_value *tool);

/* These give 1 if the host has its box service, else 0 or a code. The second waits for it. */
int box_service_is_there(struct box *box, cubby_error *error);
int box_await_service(struct box *box, cubby_error *error);

/* Acquires and binds the box, once. After a failure it may be tried again. */
int box_prepare(struct box *box, cubby_error *error);

/* The same before the model's call of a sandbox tool. `sent` gets the parameters for the host. */
int box_prepare_call(struct box *box, const char *tool, const cubby_value *parameters,
                     cubby_value **sent, cubby_error *error);

/* Whether the host is LangBot. */
bool box_is_in_langbot(const struct box *box);

/* LangBot's bots, asked for once; NULL if it does not say. */
const cubby_value *box_bots(struct box *box);

/* Whether box-allowed-senders lets a sender use a box. */
bool box_allows(struct box *box, const cubby_value *sender);

/* Notes who sent a message that joins the run. What that sender may not do, the run may not do from
 * then on. */
void box_admit(struct box *box, const cubby_value *sender);

/* Notes whether a failed box request was a refusal of the run's authority. */
void box_note_refusal(struct box *box, const cubby_error *error);

/* Logs an action on the box beside the sender and the run. */
void box_log(const struct box *box, const char *action, const char *subject);

#endif
