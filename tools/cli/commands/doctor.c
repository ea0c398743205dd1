/* `cubby doctor`: what this machine can isolate and limit, and how to fix what it cannot. */
#include "tools/admin/doctor/checkup.h"
#include "tools/admin/doctor/finding.h"
#include "tools/admin/doctor/langbot_setup.h"
#include "tools/cli/flags/engine.h"

#include <cubby/encoding.h>
#include <stdio.h>

typedef struct doctor_options {
    bool json;
    const char *langbot;
} doctor_options;

static const flag flags[] = {
    {"json", FLAG_SWITCH, offsetof(doctor_options, json), NULL, "Print the findings as JSON"},
    {"langbot", FLAG_STRING, offsetof(doctor_options, langbot), "DIR",
     "Also print the settings that join the LangBot in DIR to `cubby serve`"},
    {0},
};

static void recipe_print(const cubby_value *recipe) {
    printf("\n%s\n", cubby_get_text(recipe, "title").data);
    const cubby_value *steps = cubby_get(recipe, "steps");
    for (size_t step = 0; step < cubby_count(steps); step++) {
        printf("\n  %zu. %s\n", step + 1, cubby_get_text(cubby_at(steps, step), "where").data);
        const cubby_value *lines = cubby_get(cubby_at(steps, step), "lines");
        for (size_t i = 0; i < cubby_count(lines); i++) {
            printf("       %s\n", cubby_as_text(cubby_at(lines, i)).data);
        }
    }
}

static int findings_make(const engine_settings *settings, const char *langbot,
                         cubby_value **findings, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *recipes = NULL;
    if (langbot) {
        CUBBY_TRY(langbot_setup_recipes(langbot, &recipes, error));
    }
    CUBBY_TRY(checkup_run(settings, findings, error));
    if (recipes) {
        cubby_array_push_take(
            *findings,
            CUBBY_OBJECT_OF({"name", cubby_string("langbot")}, {"status", cubby_string("note")},
                            {"detail", cubby_string("the settings follow, with a new token")},
                            {"fix", cubby_null()}, {"recipes", CUBBY_MOVE(recipes)}));
    }
    return 0;
}

static void findings_print(const cubby_value *findings) {
    for (size_t i = 0; i < cubby_count(findings); i++) {
        const cubby_value *finding = cubby_at(findings, i);
        finding_print(finding);
        const cubby_value *recipes = cubby_get(finding, "recipes");
        for (size_t recipe = 0; recipe < cubby_count(recipes); recipe++) {
            recipe_print(cubby_at(recipes, recipe));
        }
    }
}

static int run(int argc, char **argv) {
    doctor_options options = {0};
    engine_settings settings = engine_flags_default();
    AUTO_COMMAND_LINE command_line line = {
        .usage = "cubby doctor [OPTIONS]\n\n"
                 "Tries a box with these settings, in a temporary state folder.",
        FLAG_GROUPS({"Options", flags, &options}, ENGINE_FLAG_GROUPS(&settings))};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    cubby_error error;
    if (engine_settings_check(&settings, &error) < 0) {
        return command_misuse("%s", error.message);
    }
    CUBBY_AUTO_VALUE cubby_value *findings = NULL;
    if (findings_make(&settings, options.langbot, &findings, &error) < 0) {
        return command_fail(&error);
    }
    if (options.json) {
        CUBBY_AUTO_VALUE cubby_value *text = cubby_json_string(findings);
        puts(cubby_as_text(text).data);
    } else {
        findings_print(findings);
    }
    return findings_failed(findings) ? EXIT_FAILED : EXIT_DONE;
}

COMMAND("doctor", "Check what this machine can isolate and limit", run);
