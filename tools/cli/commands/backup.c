/* `cubby backup`: a state folder as one tar file, even while a service runs on it. */
#include "tools/admin/backup/backup.h"

#include "tools/cli/flags/engine.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static const char usage[] =
    "cubby backup [--state DIR] FILE\n\n"
    "Writes the state folder to a new tar file, or to standard output for -. A service may be\n"
    "running on it. The file holds every chat's files and the service's token.";

static int draft_finish(int fd, char *draft, const char *path, cubby_error *error) {
    if (fsync(fd) < 0 || rename(draft, path) < 0) {
        return cubby_fail_errno(error, "cannot write %s", path);
    }
    CUBBY_AUTO_CLOSE int folder = open(dirname(draft), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    fsync(folder);
    return 0;
}

static int file_write(const char *state_dir, const char *path, backup_totals *totals,
                      cubby_error *error) {
    if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
        return cubby_fail(error, CUBBY_EXISTS, "%s exists; name a new file", path);
    }
    char draft[PATH_MAX + 16];
    snprintf(draft, sizeof draft, "%s.XXXXXX.part", path);
    CUBBY_AUTO_CLOSE int fd = mkostemps(draft, strlen(".part"), O_CLOEXEC);
    if (fd < 0) {
        return cubby_fail_errno(error, "cannot write %s", path);
    }
    if (backup_write(state_dir, fd, totals, error) < 0 ||
        draft_finish(fd, draft, path, error) < 0) {
        unlink(draft);
        return error->code;
    }
    return 0;
}

static int run(int argc, char **argv) {
    engine_settings settings = engine_flags_default();
    AUTO_COMMAND_LINE command_line line = {.usage = usage,
                                           FLAG_GROUPS(ENGINE_STATE_GROUP(&settings)),
                                           .min_arguments = 1,
                                           .max_arguments = 1};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    bool is_piped = strcmp(line.arguments[0], "-") == 0;
    if (is_piped && isatty(STDOUT_FILENO)) {
        return command_misuse("standard output is a terminal; redirect it, or name a file");
    }
    backup_totals totals = {0};
    cubby_error error;
    if ((is_piped ? backup_write(settings.state_dir, STDOUT_FILENO, &totals, &error)
                  : file_write(settings.state_dir, line.arguments[0], &totals, &error)) < 0) {
        return command_fail(&error);
    }
    fprintf(stderr, "Backed up %s: %lld entries, %.1f MiB.\n", settings.state_dir,
            (long long)totals.entries, (double)totals.bytes / (1 << 20));
    if (totals.left_out > 0) {
        cubby_fail(&error, CUBBY_LIMIT,
                   "the backup can be restored, but %lld entries were left out",
                   (long long)totals.left_out);
        return command_fail(&error);
    }
    return EXIT_DONE;
}

COMMAND("backup", "Write the state folder to a tar file", run);
