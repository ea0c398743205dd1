/* `cubby restore`: a backup becomes a state folder, at any path and for any user. */
#include "tools/admin/backup/backup.h"
#include "tools/cli/flags/engine.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

static const flag owner_flags[] = {
    {"box-user", FLAG_STRING, offsetof(engine_settings, box_user), "USER",
     "For a service of root's, the --box-user that it will have"},
    {NULL},
};

static const flag bot_flags[] = {
    {"catch-up", FLAG_SWITCH, 0, NULL,
     "The bot has not run since the backup, so have it answer the messages that came since"},
    {NULL},
};

static const char usage[] =
    "cubby restore [--state DIR] [--box-user USER] [--catch-up] FILE\n\n"
    "Fills a new or empty state folder from a backup, or from standard input for -. The backup\n"
    "may be compressed. The files go to the folder's owner.";

static int run(int argc, char **argv) {
    engine_settings settings = engine_flags_default();
    bool catch_up = false;
    AUTO_COMMAND_LINE command_line line = {.usage = usage,
                                           FLAG_GROUPS(ENGINE_STATE_GROUP(&settings),
                                                       {"Boxes", owner_flags, &settings, true},
                                                       {"A bot", bot_flags, &catch_up}),
                                           .min_arguments = 1,
                                           .max_arguments = 1};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    const char *path = line.arguments[0];
    CUBBY_AUTO_CLOSE int fd =
        strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    cubby_error error;
    if ((fd < 0 ? cubby_fail_errno(&error, "cannot open %s", path)
                : backup_restore(fd, &settings, catch_up, &error)) < 0) {
        return command_fail(&error);
    }
    fprintf(stderr, "Restored %s.\n", settings.state_dir);
    return EXIT_DONE;
}

COMMAND("restore", "Make a state folder from a backup", run);
