/* The operator's folder of skills. A turn is offered those that its scope allows, with the tool
 * `activate`, and its box has each of them at /skills/NAME. */
#ifndef TOOLS_BOT_SKILLS_SKILLS_H
#define TOOLS_BOT_SKILLS_SKILLS_H

#include "system/shared_folder.h"
#include "tools/host/extension.h"

/* Reads the folder, and adds the extension, which copies `terms`. Fails only if there is no such
 * folder: a broken skill is logged when the host starts. */
int skills_add(host_extensions *extensions, const char *path, const shared_folder_terms *terms,
               cubby_error *error);

/* A new array of every name by which a scope may mean a skill, one that is broken or switched off
 * too. NULL if there is no folder of skills. */
cubby_value *skills_names(const host_extensions *extensions);

#endif
