/* Commands that are meant to outlive their run. Pure. */
#ifndef PLUGIN_COMMANDS_BACKGROUND_H
#define PLUGIN_COMMANDS_BACKGROUND_H

#include "plugin/tools/catalog.h"

#define BACKGROUND_PARAMETER "background"

/* Gives `exec` that parameter. */
void background_offer(struct catalog *catalog);

/* Whether a script ends by starting something with `&`, or uses nohup. */
bool background_may_be_left_by(cubby_text script);

/* The parameters of `exec` as a job in the background takes them, or NULL if the model has not
 * asked for one. `nohup ... &` asks too: the script then waits for what it has started. */
cubby_value *background_parameters(const cubby_value *parameters);

#endif
