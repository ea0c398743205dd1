/* The settings that join a LangBot on this machine to `cubby serve`. Reads, and changes nothing. */
#ifndef TOOLS_ADMIN_DOCTOR_LANGBOT_SETUP_H
#define TOOLS_ADMIN_DOCTOR_LANGBOT_SETUP_H

#include <cubby/value.h>

/* Looks at the LangBot in `folder`. Gives an array of recipes, any one of which does the job:
 * [{"title", "steps": [{"where", "lines": [...]}]}]. They hold a token that is new each time. */
int langbot_setup_recipes(const char *folder, cubby_value **recipes, cubby_error *error);

#endif
