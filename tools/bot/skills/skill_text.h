/* The text of a SKILL.md, in the Agent Skills format: YAML between two lines of ---, and then the
 * instructions. Pure. */
#ifndef TOOLS_BOT_SKILLS_SKILL_TEXT_H
#define TOOLS_BOT_SKILLS_SKILL_TEXT_H

#include <cubby/value.h>

#define SKILL_MAX_BYTES ((size_t)256 << 10)
#define SKILL_MAX_HEAD_BYTES ((size_t)16 << 10)
#define SKILL_MAX_DESCRIPTION_CHARS 1024

/* Gives {name, description, instructions, described, hidden}. The first two are one line each, and
 * the name may be empty. Unless it is `described`, the description is the instructions' first
 * paragraph. It is `hidden` if its author does not want a model to choose it. */
int skill_text_parse(cubby_text text, cubby_value **skill, cubby_error *error);

#endif
