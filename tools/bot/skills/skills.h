/* The operator's folder of skills. */
#ifndef TOOLS_BOT_SKILLS_SKILLS_H
#define TOOLS_BOT_SKILLS_SKILLS_H

#include "tools/host/extension.h"

/* Reads the folder, and adds the extension. */
int skills_add_folder(host_extensions *extensions, const char *path, cubby_error *error);

#endif
