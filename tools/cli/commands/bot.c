/* `cubby bot`: runs the bot, or one of the verbs that set it up. */
#include "tools/cli/bot/heap.h"
#include "tools/cli/bot/verbs.h"

#include <string.h>

static int with_paths(const char *usage, int (*verb)(const bot_paths *), int argc, char **argv) {
    bot_paths paths = bot_paths_default();
    AUTO_COMMAND_LINE command_line line = {usage, FLAG_GROUPS(BOT_PATH_GROUP(&paths))};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    return verb(&paths);
}

static int run_bot(int argc, char **argv) {
    return with_paths("cubby bot [run] [OPTIONS]\n\n"
                      "Answers on the file's platforms until it is stopped.",
                      bot_run, argc, argv);
}

static int run_init(int argc, char **argv) {
    return with_paths("cubby bot init [OPTIONS]\n\n"
                      "Asks for a platform and a model, tries both, and writes the bot's file.",
                      bot_init, argc, argv);
}

static int run_check(int argc, char **argv) {
    return with_paths("cubby bot check [OPTIONS]\n\n"
                      "Tries the file, each platform, each model and a box. It sends nothing to a\n"
                      "chat, and the bot may be running.",
                      bot_check, argc, argv);
}

static const command *const verbs[] = {
    &(const command){"run", "Run the bot; `cubby bot` alone does the same", run_bot},
    &(const command){"init", "Set the bot up, by answering a few questions", run_init},
    &(const command){"check", "Try all that the bot needs, and send nothing", run_check},
    &(const command){"allow", "Let people or groups talk to the bot", bot_allow_run},
    &(const command){"deny", "Shut people or groups out", bot_deny_run},
    &(const command){"people", "List who is in, and who waits", bot_people_run},
};

static int run(int argc, char **argv) {
    bool has_verb = argc > 1 && (argv[1][0] != '-' || strcmp(argv[1], "--help") == 0 ||
                                 strcmp(argv[1], "-h") == 0);
    if (!has_verb || strcmp(argv[1], "run") == 0) {
        heap_tune(argc, argv);
    }
    return has_verb ? command_dispatch("cubby bot", verbs, CUBBY_COUNT(verbs), argc, argv)
                    : run_bot(argc, argv);
}

COMMAND("bot", "Run a chat bot on Matrix, Telegram or QQ", run);
