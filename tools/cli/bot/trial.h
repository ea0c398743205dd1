/* Trying what the bot's file names, for `init` and `check`. Each adds findings, in the form of
 * `cubby doctor`, and prints them. Nothing is sent to a chat, or taken from one. */
#ifndef TOOLS_CLI_BOT_TRIAL_H
#define TOOLS_CLI_BOT_TRIAL_H

#include "tools/cli/bot/config.h"

void trial_platforms(const bot_config *config, cubby_value *findings);

/* One small request to each. */
void trial_models(const bot_config *config, cubby_value *findings);

/* Asks each of the host's extensions to try itself. */
void trial_extensions(const bot_config *config, cubby_value *findings);

/* Starts a box in a temporary folder, or asks the box service to. */
void trial_boxes(const bot_config *config, cubby_value *findings);

/* As finding_add_take(), and prints it. */
void trial_note_take(cubby_value *findings, const char *name, const char *status,
                     cubby_value *detail);

#endif
