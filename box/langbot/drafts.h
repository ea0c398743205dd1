/* Skill drafts. LangBot's register_skill reads its tenant's folder directly, and it tells the model
 * to write drafts in /workspace/skill-drafts, so copies of those are put where it looks.
 * The sticky bit tells a copy from a draft that lives there, which is never removed. */
#ifndef BOX_LANGBOT_DRAFTS_H
#define BOX_LANGBOT_DRAFTS_H

#include "box/engine/engine.h"

#define DRAFTS_FOLDER "skill-drafts"

/* Copies the one draft at `path` under a name that nobody can guess, so that no other chat can read
 * or replace it, and gives the path to register. Notes it in the object `copied`. Blocks. */
int drafts_show(box *home, int host_fd, const char *path, cubby_value *copied, cubby_wait wait,
                cubby_value **shown, cubby_error *error);

/* For agents that do not ask. Copies each of the box's drafts that has a SKILL.md, and notes it in
 * the object `copied`. Removes the noted ones that are gone. `host_fd` is the tenant's folder.
 * Blocks. */
int drafts_copy(box *home, int host_fd, cubby_value *copied, cubby_wait wait, cubby_error *error);

/* Removes the noted copies, but for those that another box has replaced. Blocks. */
void drafts_withdraw(int host_fd, cubby_value *copied, cubby_wait wait);

/* Removes every copy, such as those that a killed service left. Blocks. */
void drafts_sweep(int host_fd, cubby_wait wait);

#endif
