/* Whether a run may use a box, and getting one the first time it is needed. */
#ifndef PLUGIN_BOX_BOX_H
#define PLUGIN_BOX_BOX_H

#include "plugin/link.h"
#include "plugin/settings.h"

struct box {
    struct link *link;
    const struct settings *settings;
    cubby_value *names; /* For the reuse key. */
    bool needed;        /* If not, the sandbox tools are withheld. */
    bool barred;        /* Someone who may not use a box has joined the run. */
    bool disowned;      /* The host no longer accepts the run's authority. */
    cubby_value *id;
    cubby_value *guidance; /* {sandbox_instructions, sandbox_outbox}; NULL until prepared. */
    size_t stored;         /* Attachments of later messages, so far. */
};

void box_init(struct box *box, struct link *link, const struct settings *settings);
void box_clear(struct box *box);

/* Whether one of `resources.tools` works inside the box. */
bool box_owns_tool(const cubby_value *tool);

/* Acquires and binds the box, once. After a failure it may be tried again. */
int box_prepare(struct box *box, cubby_error *error);

/* Notes who sent a message that joins the run. One who may not use a box bars it from then on. */
void box_admit(struct box *box, const cubby_value *sender);

/* Notes whether a failed box request was a refusal of the run's authority. */
void box_note_refusal(struct box *box, const cubby_error *error);

/* Logs an action on the box beside the sender and the run. */
void box_log(const struct box *box, const char *action, const char *subject);

#endif
