/* All the skills under the operator's folder. Any thread; blocks. */
#ifndef TOOLS_BOT_SKILLS_CATALOG_H
#define TOOLS_BOT_SKILLS_CATALOG_H

#include "system/shared_folder.h"

/* `folder` is an absolute path. Gives {skills, known, problems, notes}, which is never changed:
 *   skills    [{name, description, source, aliases}], of those that can be used. `aliases` has as
 *             keys the name, the folder's name and each name that its SKILL.md has had
 *   known     {FOLDER: the same, with what else was read}, also of the others
 *   problems  {SENTENCE: true}, on each skill that cannot be used
 *   notes     the same, on what the operator should know of the rest
 * A skill that has not changed since `earlier`, which may be NULL, is not read again. */
cubby_value *catalog_read(const char *folder, const shared_folder_terms *terms,
                          const cubby_value *earlier);

/* The aliases of every skill, also of one that a dot before a folder's name has switched off. */
cubby_value *catalog_names(const char *folder);

#endif
