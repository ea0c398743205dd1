/* OpenEnv's task listing. There is one split, with each of the environment's tasks. Pure. */
#ifndef BOX_DOORS_OPENENV_TASKS_H
#define BOX_DOORS_OPENENV_TASKS_H

#include "box/episode/environment.h"

cubby_value *openenv_splits(void);

/* `question` is "tasks", "num_tasks", "task" or "task_range"; another is CUBBY_NOT_FOUND. */
int openenv_tasks(const environment *environment, const char *question, const cubby_value *body,
                  cubby_value **reply, cubby_error *error);

#endif
