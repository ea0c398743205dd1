/* `cubby bot`: runs the bot, or one of the verbs that set it up. */
#include "tools/cli/bot/verbs.h"

static int run(int argc, char **argv) {
    bot_paths paths = bot_paths_default();
    AUTO_COMMAND_LINE command_line line = {"cubby bot [OPTIONS]",
                                           FLAG_GROUPS(BOT_PATH_GROUP(&paths))};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    return bot_run(&paths);
}

COMMAND("bot", "Run a chat bot on Matrix, Telegram or QQ", run);
