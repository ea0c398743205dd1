/* The bot's file, read and checked. docs/bot.md has its keys. Nothing here calls anybody. */
#ifndef TOOLS_CLI_BOT_CONFIG_H
#define TOOLS_CLI_BOT_CONFIG_H

#include "tools/bot/access.h"
#include "tools/bot/platform_type.h"
#include "tools/cli/bot/document.h"
#include "tools/cli/flags/model.h"

#define BOT_MAX_ACCOUNTS 64

/* --config and --state, which every verb of `cubby bot` takes. */
typedef struct bot_paths {
    const char *config, *state;
} bot_paths;
extern const flag bot_path_flags[];
#define BOT_PATH_GROUP(paths) \
    { "Options", bot_path_flags, (paths), true }
bot_paths bot_paths_default(void);
int bot_paths_check(const bot_paths *paths, cubby_error *error);

/* Its strings and values belong to `file` and `kept`. It must not move once it is read. */
typedef struct bot_config {
    document file;
    cubby_value *kept;
    cubby_value *secret_variables; /* The names of those that gave a token or a key. */

    host_options host; /* But for the policy, the observer and `user`. */
    engine_settings engine;
    model_list models;
    const cubby_value *manifest, *settings; /* The plugin's. */
    const char *listen;                     /* For /healthz and /metrics. */

    /* One of each for every account. The logins are open. */
    const platform_type *types[BOT_MAX_ACCOUNTS];
    host_account accounts[BOT_MAX_ACCOUNTS];
    access_account access[BOT_MAX_ACCOUNTS];
    platform_login logins[BOT_MAX_ACCOUNTS];
} bot_config;

/* Reads the file, and takes its secrets out of the environment, so call it before threads start.
 * Returns -1 to go on, or the status to exit with, having printed every mistake. `config` starts as
 * zeros; clear it either way. */
int bot_config_load(const bot_paths *paths, bot_config *config);
void bot_config_clear(bot_config *config);
#define AUTO_BOT_CONFIG CUBBY_CLEANUP(bot_config_clear)

/* Reads the sections that `text` has, but for `agent`. Its mistakes are left in `config->file`.
 * False if it is empty, or if a mistake kept every section from being read. */
bool bot_config_parse(const bot_paths *paths, cubby_text text, bot_config *config);

#endif
