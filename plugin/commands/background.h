/* Commands that are meant to outlive their run. Pure. */
#ifndef PLUGIN_COMMANDS_BACKGROUND_H
#define PLUGIN_COMMANDS_BACKGROUND_H

#include "plugin/tools/catalog.h"

#define BACKGROUND_PARAMETER "background"

/* Gives `exec` that parameter. */
void background_offer(struct catalog *catalog);

/* Whether the last thing that a script does is to start something with `&`. */
bool background_is_left_by(cubby_text script);

/* The same, or it uses nohup. */
bool background_may_be_left_by(cubby_text script);

/* The parameters of `exec` as the job `name` takes them in the background, or NULL if the model has
 * not asked for that. A last `&` asks too: the script then waits for what it has started. */
cubby_value *background_parameters(const cubby_value *parameters, const char *name);

/* A script that succeeds if what such a job waits for is a server. The job then ends, and the
 * server goes on. */
void background_append_release(cubby_buffer *script, cubby_text name);

#endif
