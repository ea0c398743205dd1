/* What `cubby bot` does. Each gives the status to exit with. */
#ifndef TOOLS_CLI_BOT_VERBS_H
#define TOOLS_CLI_BOT_VERBS_H

#include "tools/cli/bot/config.h"

/* Runs the bot until a signal stops it, or no account is left. */
int bot_run(const bot_paths *paths);

int bot_init(const bot_paths *paths);
int bot_check(const bot_paths *paths);

/* people.c */
int bot_allow_run(int argc, char **argv);
int bot_deny_run(int argc, char **argv);
int bot_people_run(int argc, char **argv);

/* For a command that needs only a few keys: fails only if the file is not YAML. Gives no status. */
int bot_file_read(const char *path, document *file, cubby_error *error);

#endif
