/* Users' messages on their way into a run: its first one, and those sent while it works. */
#ifndef PLUGIN_STEERING_H
#define PLUGIN_STEERING_H

#include "plugin/box/box.h"
#include "plugin/context/context.h"

struct steering {
    struct box *box;
    struct context *context;
    cubby_value *heard;   /* Messages that the model has not been shown yet. */
    cubby_value *notices; /* Lines for the chat, as keys. NULL until there is one. */
    bool warned;          /* The model has been told that quotations are lost. */
    bool is_unanswered;   /* The model has said nothing since a user's words joined the run. */
};

/* From now on, a user's stop ends any wait of the run's, and other messages are the link's news. */
void steering_init(struct steering *steering, struct box *box, struct context *context);
void steering_clear(struct steering *steering);

/* Shows the model a user's message. The arguments are those of input_user_message(). */
void steering_add(struct steering *steering, const cubby_value *item,
                  const cubby_value *attachments);

/* Adds what users have sent since the last turn. Gives false if there was nothing, and no stop. A
 * message from a member who has another box is left out. */
bool steering_pull(struct steering *steering);

/* Takes no more messages. Whoever sent one that the model has not answered will be told. */
void steering_close(struct steering *steering);

/* The same for a run that has failed, after a last look. */
void steering_abandon(struct steering *steering);

/* What the chat must be told at the end of the run, of the messages and files that did not join it;
 * NULL if nothing. The caller frees it. */
cubby_value *steering_notice(const struct steering *steering);

#endif
