/* Actions and their observations: a tool's call with its cause, its risk and the user's word on it.
 * docs/actions.md gives their members. Any thread; a call blocks. */
#ifndef BOX_TOOLSET_DISPATCH_H
#define BOX_TOOLSET_DISPATCH_H

#include "box/toolset/common/tool.h"

/* Is told of each stage as {id, level: "info" | "error", text}. The ids never change. */
typedef struct status_listener {
    void (*tell)(void *user, const cubby_value *status); /* May be NULL. */
    void *user;
} status_listener;

void status_tell(const status_listener *listener, const char *id, bool is_error, const char *text);

/* Always gives an observation: a failure is one of type "error", and ends nothing else. */
cubby_value *dispatch_action(box *box, const cubby_value *action, const status_listener *listener,
                             cubby_wait wait);

/* The observation of an action that failed. */
cubby_value *observation_of_error(const cubby_value *action, const cubby_error *error);

/* 0, or the failure that an observation of type "error" holds. */
int observation_check(const cubby_value *observation, cubby_error *error);

#endif
