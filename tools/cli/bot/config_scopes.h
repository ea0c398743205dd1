/* What `boxes` and a scope have in common. Each of these reads keys of `node`, which may be NULL.
 */
#ifndef TOOLS_CLI_BOT_CONFIG_SCOPES_H
#define TOOLS_CLI_BOT_CONFIG_SCOPES_H

#include "tools/cli/bot/config_parts.h"

/* config_boxes.c. Adds the node's `variables` to an object. */
void config_read_variables(bot_config *self, const cubby_value *node, cubby_value *variables);

/* Notes that the variables in a node's value hold a secret. */
void config_note_secret_node(bot_config *self, const cubby_value *node);

/* config_network.c. A new policy from `network`, which is off if absent, and `network_rules`. */
cubby_value *config_read_network(bot_config *self, const cubby_value *node);

/* The path of the file that `network_rules` names, or NULL. */
const char *config_rules_path(bot_config *self, const cubby_value *node);

/* config_scopes.c. A new array of the paths of the files that no box may see. */
cubby_value *config_secret_files(bot_config *self);

/* config_folders.c. `folders`, as a new {name: absolute path}. `terms` is {secrets: paths that no
 * folder may hold, public?: folders that every box sees}. Advice is added to `remarks`. */
cubby_value *config_read_folders(bot_config *self, const cubby_value *node,
                                 const cubby_value *terms, cubby_value *remarks);

/* Fails if `path`, which may be NULL, is in one of the terms' public folders. */
int config_check_private(const char *path, const cubby_value *terms, cubby_error *error);

/* config_models.c. Adds a scope's `model` to the models that only scopes have, and gives a new
 * {first, count} of `self->models`, or NULL if there is none. */
cubby_value *config_read_scope_models(bot_config *self, const cubby_value *node);

#endif
