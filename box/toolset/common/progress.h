/* The latest output of calls that are still running, for whoever asks meanwhile. */
#ifndef BOX_TOOLSET_COMMON_PROGRESS_H
#define BOX_TOOLSET_COMMON_PROGRESS_H

#include "box/engine/engine.h"

#include <sys/queue.h>

/* Private. It lives on the stack of the thread that makes the call. */
typedef struct progress {
    LIST_ENTRY(progress) link;
    const box *box;
    const char *id;
    cubby_buffer tail;
} progress;

/* Between these two, what this thread passes to progress_add() is kept under `id`, which is
 * borrowed. With a NULL `id` nothing is kept. */
void progress_begin(progress *self, const box *box, const char *id);
void progress_end(progress *self);

void progress_add(cubby_text output);

/* Whether this thread's output is kept, so that it should be read as it comes. */
bool progress_is_kept(void);

/* The end of that call's output, as a string; empty if there is no such call. Any thread. */
cubby_value *progress_read(const box *box, const char *id);

#endif
