/* The folders of the machine that a turn's box shows read-only. */
#ifndef TOOLS_HOST_TURN_FOLDERS_H
#define TOOLS_HOST_TURN_FOLDERS_H

#include "tools/host/extension.h"

/* Only while the turn is being offered things. `path` is as box_set_folders() takes it. */
void host_turn_add_folder(host_turn *turn, const char *source, const char *path);

/* [{source, path}], owned by the turn. */
const cubby_value *host_turn_folders(const host_turn *turn);

#endif
