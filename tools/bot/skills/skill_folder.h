/* One skill's folder on the machine. Any thread; calls block. */
#ifndef TOOLS_BOT_SKILLS_SKILL_FOLDER_H
#define TOOLS_BOT_SKILLS_SKILL_FOLDER_H

#include <cubby/value.h>

/* The names in a folder, sorted, without a tool's caches. Empty if unreadable. */
cubby_value *skill_folder_names(const char *folder, bool with_dots);

/* The path of its SKILL.md, in any letter case, or NULL. */
cubby_value *skill_folder_file(const char *folder);

/* skill_text_parse() of that file. `folder` has no links in its path. */
int skill_folder_read(const char *folder, cubby_value **skill, cubby_error *error);

/* What a model is given for the skill whose folder its box has at `path`. */
int skill_folder_present(const char *folder, const char *path, const char *preface,
                         cubby_value **text, cubby_error *error);

#endif
