/* In a group whose members each have a box, each also has their own memory of the conversation: a
 * summary can quote a box's files, and another member's words can make the model use the box. */
#ifndef PLUGIN_BOX_MEMBER_H
#define PLUGIN_BOX_MEMBER_H

#include "plugin/link.h"

/* Whether the run's box is one member's, and `sender` is somebody else. */
bool member_is_another(const struct link *link, const cubby_value *sender);

/* The state key under which this run keeps what it remembers as `name`. The caller frees it. */
cubby_value *member_state_key(const struct link *link, const char *name);

/* A transcript does not say whom an answer was for, so the answer carries that as its `name`. NULL
 * if the box is not one member's. The caller frees it. */
cubby_value *member_answer_mark(const struct link *link);
bool member_is_mark(const cubby_value *name);

/* Removes other members' messages, and the answers to them, from a history whose entries have their
 * `sender` or their `mark`. */
void member_filter_history(const struct link *link, cubby_value *history);

#endif
