/* `cubby bot check`. It takes nothing in the state folder, so the bot may be running. */
#include "tools/admin/doctor/finding.h"
#include "tools/cli/bot/trial.h"
#include "tools/cli/bot/verbs.h"

#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static void check_file(const bot_paths *paths, const bot_config *config, cubby_value *findings) {
    trial_note_take(findings, "file", "ok",
                    cubby_string_printf("%s has no mistakes", paths->config));
    struct stat status;
    if (stat(paths->config, &status) == 0 && (status.st_mode & S_IROTH) != 0) {
        trial_note_take(findings, "file", "note",
                        cubby_string("every user may read it. If it holds a token, run chmod 600"));
    }
    trial_note_take(findings, "plugin", "ok",
                    cubby_string_printf("%s %s loads, and has the settings under `agent`",
                                        cubby_get_text(config->manifest, "name").data,
                                        cubby_get_text(config->manifest, "version").data));
}

/* A folder that is missing is made, in the nearest one that is there. */
static int check_state(const char *state, cubby_error *error) {
    CUBBY_TRY(client_check_state_user(state, error));
    CUBBY_AUTO_FREE char *copy = strdup(state);
    char *folder = copy;
    while (folder && access(folder, F_OK) < 0 && errno == ENOENT && strcmp(folder, ".") != 0) {
        folder = dirname(folder);
    }
    CUBBY_AUTO_VALUE cubby_value *inside = cubby_string_printf("%s/.", folder ?: state);
    return access(cubby_as_string(inside, ""), W_OK | X_OK) == 0
               ? 0
               : cubby_fail_errno(error, "cannot keep the state in %s", state);
}

int bot_check(const bot_paths *paths) {
    AUTO_BOT_CONFIG bot_config config = {0};
    COMMAND_TRY(bot_config_load(paths, &config));
    CUBBY_AUTO_VALUE cubby_value *findings = cubby_array();
    check_file(paths, &config, findings);
    cubby_error error;
    bool usable = check_state(paths->state, &error) == 0;
    trial_note_take(findings, "state", usable ? "ok" : "failed",
                    cubby_string(usable ? paths->state : error.message));
    trial_platforms(&config, findings);
    trial_models(&config, findings);
    trial_extensions(&config, findings);
    trial_boxes(&config, findings);
    bool failed = findings_failed(findings);
    puts(failed ? "\nThe bot is not ready: see the lines that start with \"failed\"."
                : "\nThe bot is ready.");
    return failed ? EXIT_FAILED : EXIT_DONE;
}
