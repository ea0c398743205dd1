/* `cubby verify`: checks packages without running anything in them. */
#include "tools/cli/command.h"
#include "tools/package/archive.h"
#include "tools/package/package.h"

#include <stdio.h>

static const flag flags[] = {
    {"architecture", FLAG_STRING, 0, "NAME",
     "Check for another machine, named as `uname -m` does, in place of this one"},
    {0},
};

static int verify(const char *path, const char *architecture, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer zip = cubby_buffer_init(ARCHIVE_MAX_BYTES);
    CUBBY_CLEANUP(package_clear) package opened = {0};
    CUBBY_TRY(package_load(path, &zip, &opened, error));
    if (package_check_target(&opened, architecture, error) < 0) {
        return cubby_error_prefix(error, "%s", path);
    }
    CUBBY_AUTO_VALUE cubby_value *description = package_describe(&opened);
    printf("%s: %s: %zu files, all intact\n", path, cubby_as_text(description).data,
           cubby_count(opened.files));
    return 0;
}

static int run(int argc, char **argv) {
    const char *architecture = NULL;
    AUTO_COMMAND_LINE command_line line = {.usage = "cubby verify [OPTIONS] PACKAGE...",
                                           FLAG_GROUPS({"Options", flags, (void *)&architecture}),
                                           .min_arguments = 1,
                                           .max_arguments = SIZE_MAX};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    int status = EXIT_DONE;
    for (size_t i = 0; i < line.argument_count; i++) {
        cubby_error error = {0};
        if (verify(line.arguments[i], architecture, &error) < 0) {
            status = command_fail(&error);
        }
    }
    return status;
}

COMMAND("verify", "Check a package without running it", run);
