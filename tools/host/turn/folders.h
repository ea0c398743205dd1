/* The folders of the machine that a turn's box shows read-only. */
#ifndef TOOLS_HOST_TURN_FOLDERS_H
#define TOOLS_HOST_TURN_FOLDERS_H

#include "tools/host/extension.h"

/* Only while the turn is being offered things. `path` is as box_set_folders() takes it. */
void host_turn_add_folder(host_turn *turn, const char *source, const char *path);

/* [{source, path}], owned by the turn. */
const cubby_value *host_turn_folders(const host_turn *turn);

/* Sees to it that the turn's box has this one of those folders as it is now, which may restart the
 * box. CUBBY_BUSY if that would end a command, and CUBBY_NOT_FOUND if the turn has bound no box. */
int host_call_need_folder(host_call *call, size_t index, cubby_error *error);

#endif
