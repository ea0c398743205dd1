/* `cubby migrate`: LangBot keeps a pipeline's settings by runner, so they are copied across. */
#include "system/terminal_text.h"
#include "tools/cli/command.h"
#include "tools/package/langbot_api.h"

#include <stdio.h>
#include <string.h>

#define PATIENCE_MS 120000
#define OLD_DEFAULT_TIMEOUT_SEC 300

typedef struct migration {
    const char *langbot, *from, *to;
    bool apply, overwrite, back;
    const cubby_value *form; /* The fields of the runner that is switched to. */
} migration;

static const flag flags[] = {
    {"langbot", FLAG_STRING, offsetof(migration, langbot), "URL",
     "LangBot's address. Its API key comes from " LANGBOT_KEY_VARIABLE},
    {"apply", FLAG_SWITCH, offsetof(migration, apply), NULL,
     "Make the changes, not just list them"},
    {"overwrite", FLAG_SWITCH, offsetof(migration, overwrite), NULL,
     "Copy even where a pipeline already has settings for Cubby"},
    {"back", FLAG_SWITCH, offsetof(migration, back), NULL,
     "Switch back to the old runner, with the settings that it had"},
    {"from", FLAG_STRING, offsetof(migration, from), "RUNNER", "The old runner's id"},
    {"to", FLAG_STRING, offsetof(migration, to), "RUNNER", "Cubby's runner id"},
    {NULL},
};

static const char usage[] =
    "cubby migrate --langbot URL [OPTIONS] [PIPELINE...]\n\n"
    "Copies the LocalAgent settings of pipelines to Cubby, and switches them over. LocalAgent's\n"
    "own stay as they are. PIPELINE is a name or an id; without one, all that use LocalAgent.";

static const char *runner_left(const migration *plan) {
    return plan->back ? plan->to : plan->from;
}

static const char *runner_taken(const migration *plan) {
    return plan->back ? plan->from : plan->to;
}

static const cubby_value *form_find(const cubby_value *metadata, const char *runner) {
    const cubby_value *tabs = cubby_get(metadata, "configs");
    for (size_t tab = 0; tab < cubby_count(tabs); tab++) {
        const cubby_value *stages = cubby_get(cubby_at(tabs, tab), "stages");
        for (size_t i = 0; i < cubby_count(stages); i++) {
            if (cubby_text_equals(cubby_get_text(cubby_at(stages, i), "name"), runner)) {
                return cubby_get(cubby_at(stages, i), "config");
            }
        }
    }
    return NULL;
}

/* What the pipeline's page would save, had the old values been typed into the new form. */
static cubby_value *settings_copy(const cubby_value *form, const cubby_value *old,
                                  cubby_buffer *report) {
    cubby_value *settings = cubby_object();
    bool raised = cubby_get_int(old, "timeout", 0) == OLD_DEFAULT_TIMEOUT_SEC;
    for (size_t i = 0; i < cubby_count(form); i++) {
        const char *key = cubby_get_string(cubby_at(form, i), "name", "");
        const cubby_value *value =
            raised && strcmp(key, "timeout") == 0 ? NULL : cubby_get(old, key);
        cubby_object_set_take(
            settings, key,
            cubby_value_ref(value ? value : cubby_get(cubby_at(form, i), "default")));
    }
    cubby_buffer_append_string(report, "settings copied");
    if (raised) {
        cubby_buffer_printf(report, " (timeout goes from LocalAgent's default of %d s to %lld s)",
                            OLD_DEFAULT_TIMEOUT_SEC,
                            (long long)cubby_get_int(settings, "timeout", 0));
    }
    const char *separator = ", but for these that Cubby lacks: ";
    for (size_t i = 0; i < cubby_count(old); i++) {
        if (!cubby_get_text_key(settings, cubby_key_at(old, i))) {
            cubby_buffer_printf(report, "%s%s", separator, cubby_key_at(old, i).data);
            separator = ", ";
        }
    }
    return settings;
}

/* A copy of `object` with one member set. */
static cubby_value *with_take(const cubby_value *object, const char *key, cubby_value *member) {
    cubby_value *changed = cubby_value_copy(object);
    cubby_object_set_take(changed, key, member);
    return changed;
}

/* Gives the pipeline's new config, or NULL if it is to stay. Either way `report` says why. */
static cubby_value *config_change(const migration *plan, const cubby_value *config,
                                  cubby_buffer *report) {
    const cubby_value *ai = cubby_get(config, "ai"), *runner = cubby_get(ai, "runner");
    const cubby_value *stored = cubby_get(ai, "runner_config");
    const char *current = cubby_get_string(runner, "id", "");
    if (strcmp(current, runner_left(plan)) != 0) {
        cubby_buffer_printf(
            report, "left alone: %s%s", current[0] ? "its runner is " : "",
            current[0] ? current : "it has no runner, or still needs LangBot's own migration");
        return NULL;
    }
    if (!cubby_value_is(cubby_get(stored, plan->from), CUBBY_OBJECT)) {
        cubby_buffer_printf(report, "left alone: it has no settings for %s", plan->from);
        return NULL;
    }
    cubby_buffer_printf(report, "%s to %s, ", plan->apply ? "switched" : "would be switched",
                        runner_taken(plan));
    cubby_value *changed =
        with_take(ai, "runner", with_take(runner, "id", cubby_string(runner_taken(plan))));
    if (plan->back || (cubby_count(cubby_get(stored, plan->to)) > 0 && !plan->overwrite)) {
        cubby_buffer_printf(report, "with the settings that it had there%s",
                            plan->back ? "" : " (--overwrite replaces them)");
    } else {
        cubby_value *copied = settings_copy(plan->form, cubby_get(stored, plan->from), report);
        cubby_object_set_take(changed, "runner_config", with_take(stored, plan->to, copied));
    }
    return with_take(config, "ai", changed);
}

static int pipeline_move(const migration *plan, langbot_api *api, const cubby_value *pipeline,
                         size_t *moved, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer report = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    const char *id = cubby_get_string(pipeline, "uuid", "");
    cubby_buffer_printf(&report, "%s (%s): ", cubby_get_text(pipeline, "name").data, id);
    CUBBY_AUTO_VALUE cubby_value *body =
        CUBBY_OBJECT_OF({"config", config_change(plan, cubby_get(pipeline, "config"), &report)});
    *moved += cubby_count(body);
    if (plan->apply && cubby_count(body) > 0) {
        CUBBY_AUTO_VALUE cubby_value *route = cubby_string_printf("pipelines/%s", id);
        if (langbot_api_put(api, cubby_as_text(route).data, body, error) < 0) {
            return cubby_error_prefix(error, "cannot switch the pipeline %s", id);
        }
    }
    CUBBY_AUTO_BUFFER cubby_buffer shown = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    terminal_text_append(&shown, cubby_buffer_text(&report), false);
    puts(cubby_buffer_text(&shown).data);
    return 0;
}

static int pipelines_choose(const cubby_value *all, const command_line *line, cubby_value *chosen,
                            cubby_error *error) {
    for (size_t named = 0; named < line->argument_count; named++) {
        const char *name = line->arguments[named];
        size_t before = cubby_count(chosen);
        for (size_t i = 0; i < cubby_count(all); i++) {
            if (cubby_text_equals(cubby_get_text(cubby_at(all, i), "uuid"), name) ||
                cubby_text_equals(cubby_get_text(cubby_at(all, i), "name"), name)) {
                cubby_array_push_take(chosen, cubby_value_ref(cubby_at(all, i)));
            }
        }
        if (cubby_count(chosen) != before + 1) {
            return cubby_fail(error, CUBBY_INVALID,
                              "%zu pipelines are called \"%s\"; with no name, all are listed with "
                              "their ids",
                              cubby_count(chosen) - before, name);
        }
    }
    return 0;
}

static int migrate(migration plan, const command_line *line, cubby_error *error) {
    CUBBY_CLEANUP(langbot_api_clear) langbot_api api = {0};
    CUBBY_TRY(langbot_api_init(&api, plan.langbot, cubby_wait_for(PATIENCE_MS), error));
    CUBBY_AUTO_VALUE cubby_value *metadata = NULL;
    CUBBY_TRY(langbot_api_get(&api, "pipelines/_/metadata", &metadata, error));
    plan.form = form_find(metadata, runner_taken(&plan));
    if (!plan.form) {
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "LangBot offers no runner %s: install its plugin first",
                          runner_taken(&plan));
    }
    CUBBY_AUTO_VALUE cubby_value *listing = NULL;
    CUBBY_TRY(langbot_api_get(&api, "pipelines", &listing, error));
    const cubby_value *all = cubby_get(listing, "pipelines");
    CUBBY_AUTO_VALUE cubby_value *named = cubby_array();
    CUBBY_TRY(pipelines_choose(all, line, named, error));
    const cubby_value *chosen = line->argument_count > 0 ? named : all;
    size_t moved = 0;
    for (size_t i = 0; i < cubby_count(chosen); i++) {
        CUBBY_TRY(pipeline_move(&plan, &api, cubby_at(chosen, i), &moved, error));
    }
    if (moved == 0) {
        puts("There is nothing to switch.");
    } else if (!plan.apply) {
        puts("Nothing was changed. To do it, add --apply.");
    }
    if (moved > 0 && plan.back) {
        puts("LocalAgent does not find a box that Cubby has used. To hand one back, run\n"
             "`cubby box assign BOT:KEY KEY`, with the names that `cubby box ls` shows.");
    }
    return 0;
}

static int run(int argc, char **argv) {
    migration plan = {.from = "plugin:langbot-team/LocalAgent/default",
                      .to = "plugin:cubby/cubby-agent/default"};
    AUTO_COMMAND_LINE command_line line = {
        .usage = usage, FLAG_GROUPS({"Options", flags, &plan}), .max_arguments = SIZE_MAX};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    cubby_error error;
    if (langbot_api_check(plan.langbot, &error) < 0) {
        return command_misuse("%s", error.message);
    }
    return migrate(plan, &line, &error) < 0 ? command_fail(&error) : EXIT_DONE;
}

COMMAND("migrate", "Move LangBot's pipelines from LocalAgent to Cubby, or back", run);
