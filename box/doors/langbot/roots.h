/* Which of the host's folders LangBot may name: those under the operator's mount roots, or else
 * under the folder that it named first. What is learnt is kept in the state folder. Any thread. */
#ifndef BOX_DOORS_LANGBOT_ROOTS_H
#define BOX_DOORS_LANGBOT_ROOTS_H

#include "box/doors/langbot/wire.h"

#include <sys/types.h>

typedef struct roots roots;

/* Adds a line to `problems` for each of an operator's roots that is no folder. */
void roots_check(const cubby_value *given, cubby_value *problems);

int roots_open(int state_fd, const cubby_value *given, roots **opened, cubby_error *error);
void roots_close(roots *allowed);

/* Whether `path` is the folder that LangBot keeps for this tenant, where it writes imports. */
bool roots_is_tenant_folder(const char *path, const char *tenant_name);

/* Opens a folder (O_PATH) for a tenant, following no link. CUBBY_DENIED if it is outside the
 * roots, or would show the state folder, an inbox or another tenant's files. With `make`, missing
 * folders are made, from the root down, for the owner of the folder above. */
int roots_open_folder(roots *allowed, const char *tenant_name, const char *path, bool make, int *fd,
                      cubby_error *error);

/* {path: tenant's name} for each tenant's folder that has been opened, in this run or before. */
cubby_value *roots_tenant_folders(roots *allowed);

/* When the state folder was first served by a release that keeps bots' chats apart. */
int64_t roots_upgraded_at_ms(const roots *allowed);

/* Opens the folder `name` (O_PATH), following no link; a missing one is made for the owner of
 * `parent_fd`. Gives -1 and errno on failure. */
int roots_make_folder(int parent_fd, const char *name, mode_t mode);

#endif
