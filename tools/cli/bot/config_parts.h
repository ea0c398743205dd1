/* The readers of the file's sections, and what they share. Each adds its mistakes to `self->file`,
 * and takes a node that may be NULL. */
#ifndef TOOLS_CLI_BOT_CONFIG_PARTS_H
#define TOOLS_CLI_BOT_CONFIG_PARTS_H

#include "tools/cli/bot/config.h"
#include "tools/cli/bot/section.h"

void config_read_models(bot_config *self, const cubby_value *node);
void config_read_platforms(bot_config *self, const cubby_value *node);
void config_read_boxes(bot_config *self, const cubby_value *node);

/* These take the top of the file, and find their keys there. */
void config_read_mcp(bot_config *self, const cubby_value *root);
void config_read_skills(bot_config *self, const cubby_value *root);
void config_read_scopes(bot_config *self, const cubby_value *root);
void config_read_schedules(bot_config *self, const cubby_value *root);
void config_read_jobs(bot_config *self, const cubby_value *root);
void config_read_budgets(bot_config *self, const cubby_value *root);
void config_read_log(bot_config *self, const cubby_value *root);
void config_read_speech(bot_config *self, const cubby_value *root);

/* Loads the plugin, for its manifest. */
void config_read_agent(bot_config *self, const cubby_value *node);

/* These give what lasts as long as `self`. The first takes its value. */
const cubby_value *config_keep(bot_config *self, cubby_value *value);
const char *config_keep_trimmed(bot_config *self, const char *text);

/* A relative path starts at the file's folder, wherever the bot was started. NULL gives NULL. */
const char *config_path(bot_config *self, const char *path);

/* Whether a check's `code` is a success. If not, `error` is reported at the key's line, or at the
 * node's if it has no such key, without the value that it may quote. */
bool config_passes(bot_config *self, const cubby_value *node, const char *key, int code,
                   const cubby_error *error);

/* Whether the key's `value` is more than white space. If not, that is reported. */
bool config_require(bot_config *self, const cubby_value *node, const char *title, const char *key,
                    const char *value);

/* Notes that the variables in the key's value hold a secret. */
void config_note_secret(bot_config *self, const cubby_value *node, const char *key);

#endif
