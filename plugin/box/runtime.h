/* Requests to `cubby serve` as LangBot's Box runtime, for what LangBot itself does not pass on.
 * The run's box must be bound. With any other host or runtime they do nothing. */
#ifndef PLUGIN_BOX_RUNTIME_H
#define PLUGIN_BOX_RUNTIME_H

#include "plugin/box/box.h"

/* A request is this variable of an `exec`, so the model may not set it. */
#define RUNTIME_REQUEST_VARIABLE "CUBBY_AGENT_REQUEST"

/* Says which chat the box is for, since LangBot sends only a hash of its `key`. A new box gives way
 * to the one that has the `plain` key, if that is surely this chat's. Call it before any other use
 * of the box: the service heeds only the first, so that a model cannot speak for another chat. It
 * also gives the chat's and the sender's names, for `cubby box ls` and `cubby log`. */
int runtime_name_chat(struct box *box, const cubby_value *key, const cubby_value *plain,
                      cubby_error *error);

/* The folder for attachments; the caller frees it. It is BOX_INBOX where a box has a /workspace of
 * its own, which of LangBot's runtimes only Cubby's says. Elsewhere each box has a folder beside
 * that: a plain name could lead one chat to another's file, and LangBot empties BOX_INBOX whenever
 * it starts. */
cubby_value *runtime_inbox(struct box *box);

/* Has a copy of the skill draft at `path` put where LangBot can read it, and gives its path. */
int runtime_show_draft(struct box *box, const cubby_value *path, cubby_value **shown,
                       cubby_error *error);

#endif
