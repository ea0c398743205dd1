/* Skill drafts. LangBot's register_skill reads its tenant's folder directly, so Cubby's agent asks
 * for a copy there of each draft that it registers. `host_fd` is that folder.
 * The sticky bit tells a copy from a draft that lives there, which is never removed. */
#ifndef BOX_DOORS_LANGBOT_DRAFTS_H
#define BOX_DOORS_LANGBOT_DRAFTS_H

#include "box/engine/engine.h"

#define DRAFTS_FOLDER "skill-drafts"

/* Copies the one draft at `path` under a name that nobody can guess, so that no other chat can read
 * or replace it, and gives the path to register. Notes it in the object `copied`. Blocks. */
int drafts_show(box *home, int host_fd, const char *path, cubby_value *copied, cubby_wait wait,
                cubby_value **shown, cubby_error *error);

/* Removes the noted copies. Blocks. */
void drafts_withdraw(int host_fd, cubby_value *copied, cubby_wait wait);

/* Removes every copy, such as those that a killed service left. Blocks. */
void drafts_sweep(int host_fd, cubby_wait wait);

#endif
