/* `cubby install`: a package goes into the local host, or into a running LangBot. */
#include "tools/cli/command.h"
#include "tools/package/archive.h"
#include "tools/package/installed.h"
#include "tools/package/langbot_api.h"
#include "tools/package/upload.h"

#include <stdio.h>

typedef struct settings {
    const char *langbot;
    int64_t timeout_ms;
} settings;

static const flag flags[] = {
    {"langbot", FLAG_STRING, offsetof(settings, langbot), "URL",
     "Install into this LangBot, with the API key in " LANGBOT_KEY_VARIABLE},
    {"timeout", FLAG_DURATION, offsetof(settings, timeout_ms), "TIME",
     "How long to wait for LangBot"},
    {0},
};

static int install(const char *path, const settings *given, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer zip = cubby_buffer_init(ARCHIVE_MAX_BYTES);
    CUBBY_CLEANUP(package_clear) package opened = {0};
    CUBBY_TRY(package_load(path, &zip, &opened, error));
    CUBBY_AUTO_VALUE cubby_value *description = package_describe(&opened);
    if (given->langbot != NULL) {
        CUBBY_TRY(upload_package(given->langbot, cubby_buffer_text(&zip), &opened,
                                 cubby_wait_for(given->timeout_ms), error));
        printf("Installed %s into LangBot.\n", cubby_as_text(description).data);
        return 0;
    }
    if (package_check_target(&opened, NULL, error) < 0) {
        return cubby_error_prefix(error, "%s", path);
    }
    CUBBY_TRY(installed_add(&opened, error));
    printf("Installed %s.\nTry it: cubby chat --plugin %s\n", cubby_as_text(description).data,
           cubby_get_string(opened.manifest, "name", ""));
    return 0;
}

static int run(int argc, char **argv) {
    settings given = {.timeout_ms = 120000};
    AUTO_COMMAND_LINE command_line line = {.usage = "cubby install [OPTIONS] PACKAGE",
                                           FLAG_GROUPS({"Options", flags, &given}),
                                           .min_arguments = 1,
                                           .max_arguments = 1};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    cubby_error error = {0};
    if (given.langbot != NULL && langbot_api_check(given.langbot, &error) < 0) {
        return command_misuse("%s", error.message);
    }
    return install(line.arguments[0], &given, &error) < 0 ? command_fail(&error) : EXIT_DONE;
}

COMMAND("install", "Install a package here, or into a running LangBot", run);
