/* `cubby doctor`: what this machine can isolate and limit, and how to fix what it cannot. */
#include "tools/cli/engine_flags.h"
#include "tools/doctor/checkup.h"

#include <cubby/encoding.h>
#include <stdio.h>

static const flag flags[] = {
    {"json", FLAG_SWITCH, 0, NULL, "Print the findings as JSON"},
    {0},
};

static void findings_print(const cubby_value *findings) {
    for (size_t i = 0; i < cubby_count(findings); i++) {
        const cubby_value *finding = cubby_at(findings, i);
        printf("%-7s%-11s%s\n", cubby_get_text(finding, "status").data,
               cubby_get_text(finding, "name").data, cubby_get_text(finding, "detail").data);
        const char *fix = cubby_get_string(finding, "fix", NULL);
        if (fix) {
            printf("%-7s%-11s%s\n", "", "to fix:", fix);
        }
    }
}

static int run(int argc, char **argv) {
    bool json = false;
    engine_settings settings = engine_flags_default();
    flag_group groups[] = {{"Options", flags, &json}, ENGINE_FLAG_GROUPS(&settings)};
    CUBBY_CLEANUP(command_line_clear)
    command_line line = {.usage = "cubby doctor [OPTIONS]\n\n"
                                  "Tries a box with these settings, in a temporary state folder.",
                         .groups = groups,
                         .group_count = CUBBY_COUNT(groups)};
    int status = command_line_parse(&line, argc, argv);
    if (status >= 0) {
        return status;
    }
    cubby_error error;
    if (engine_settings_check(&settings, &error) < 0) {
        return command_misuse("%s", error.message);
    }
    CUBBY_AUTO_VALUE cubby_value *findings = NULL;
    if (checkup_run(&settings, &findings, &error) < 0) {
        return command_fail(&error);
    }
    if (json) {
        CUBBY_AUTO_VALUE cubby_value *text = cubby_json_string(findings);
        puts(cubby_as_text(text).data);
    } else {
        findings_print(findings);
    }
    for (size_t i = 0; i < cubby_count(findings); i++) {
        if (cubby_text_equals(cubby_get_text(cubby_at(findings, i), "status"), "failed")) {
            return EXIT_FAILED;
        }
    }
    return EXIT_DONE;
}

COMMAND("doctor", "Check what this machine can isolate and limit", run);
