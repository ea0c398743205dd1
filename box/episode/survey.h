/* What is in a folder that a box writes, by content: enough to tell whether it has changed. A
 * survey is an object whose keys are relative paths; a folder's ends with a slash. */
#ifndef BOX_EPISODE_SURVEY_H
#define BOX_EPISODE_SURVEY_H

#include <cubby/value.h>
#include <cubby/wait.h>

#define SURVEY_MAX_ENTRIES 20000

/* Reads only the files that may have changed since `earlier`, which may be NULL. CUBBY_LIMIT if
 * the folder holds too much to grade. Any thread; blocks. */
int survey_take(int folder_fd, const cubby_value *earlier, cubby_wait wait, cubby_value **survey,
                cubby_error *error);

/* The paths that were added, removed, or changed in content or mode, sorted. Times do not count. */
cubby_value *survey_changes(const cubby_value *before, const cubby_value *after);

#endif
