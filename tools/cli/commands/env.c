/* `cubby env`: its verbs and their flags. */
#include "system/installation.h"
#include "tools/cli/flags/engine.h"
#include "tools/cli/flags/model.h"
#include "tools/harness/env/check.h"
#include "tools/harness/env/eval.h"
#include "tools/harness/env/play.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#define DEFAULT_ENVIRONMENT "devops"
#define MAX_COUNT 100000
#define MAX_JOBS 100
#define ENVIRONMENT_HELP                                                     \
    "\nENVIRONMENT is a bundled one's name or a folder's path; the default " \
    "is " DEFAULT_ENVIRONMENT "."

typedef struct env_options {
    const char *task, *record;
    model_options server;
    cubby_value *models;
    bool uses_models;
    int64_t seed, count, jobs, timeout_ms;
} env_options;

#define AT(member) offsetof(env_options, member)
#define JOBS_FLAG \
    { "jobs", FLAG_NUMBER, AT(jobs), "N", "How many run side by side", 'j' }

typedef int env_verb(trial_engine *boxes, const env_options *options,
                     const episode_request *request);

static int environments_load(environment_set *set, const cubby_value *folders) {
    CUBBY_AUTO_BUFFER cubby_buffer bundled = cubby_buffer_init(8192);
    CUBBY_AUTO_VALUE cubby_value *problems = cubby_array();
    bool found = installation_path(BUNDLED_ENVIRONMENTS, &bundled, NULL) == 0;
    environment_set_load(set, found ? bundled.data : NULL, folders, problems);
    for (size_t i = 0; i < cubby_count(problems); i++) {
        fprintf(stderr, "cubby: %s\n", cubby_as_text(cubby_at(problems, i)).data);
    }
    return cubby_count(problems) > 0 ? EXIT_FAILED : EXIT_DONE;
}

static int verb_hold(env_verb *verb, const env_options *options, const engine_settings *settings,
                     const char *name) {
    cubby_error error;
    if (options->count < 1 || options->count > MAX_COUNT || options->jobs < 1 ||
        options->jobs > MAX_JOBS || options->seed > INT64_MAX - options->count + 1) {
        return command_misuse("give 1 to %d episodes or seeds, 1 to %d jobs, and seeds below 2^63",
                              MAX_COUNT, MAX_JOBS);
    }
    AUTO_ENVIRONMENTS environment_set set = {0};
    if (environments_load(&set, NULL) != EXIT_DONE) {
        return EXIT_FAILED;
    }
    episode_request request = {environment_find(&set, name), options->task, options->seed};
    if (!request.environment) {
        if (environment_set_add(&set, name, &error) < 0) {
            return command_fail(&error);
        }
        request.environment = &set.members[set.count - 1];
    }
    if (engine_settings_check(settings, &error) < 0 ||
        (request.task && environment_check_task(request.environment, request.task, &error) < 0)) {
        return command_misuse("%s", error.message);
    }
    AUTO_TRIAL_ENGINE trial_engine boxes = {0};
    if (environment_check_needs(request.environment, &error) < 0 ||
        trial_engine_open(&boxes, *settings, &set, &error) < 0) {
        return command_fail(&error);
    }
    return verb(&boxes, options, &request);
}

static int verb_run(env_verb *verb, const char *usage, const flag *flags, env_options options,
                    int argc, char **argv) {
    setenv("CUBBY_LOG", "warning", 0);
    engine_settings settings = engine_flags_default();
    flag_group groups[] = {{"Options", flags, &options},
                           {"Boxes", engine_box_flags, &settings, true},
                           MODEL_FLAG_GROUP(&options.server)};
    AUTO_COMMAND_LINE command_line line = {usage, groups,
                                           CUBBY_COUNT(groups) - !options.uses_models, 0, 1};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    return verb_hold(verb, &options, &settings,
                     line.argument_count ? line.arguments[0] : DEFAULT_ENVIRONMENT);
}

static void environment_print(const environment *environment) {
    cubby_error error;
    printf("%s: %s\n", environment->name, environment->description);
    for (size_t i = 0; i < cubby_count(environment->tasks); i++) {
        cubby_text task = cubby_key_at(environment->tasks, i);
        printf("  %-10s %s%s\n", task.data, cubby_as_text(cubby_at(environment->tasks, i)).data,
               cubby_text_equals(task, environment->default_task) ? " (default)" : "");
    }
    if (environment_check_needs(environment, &error) < 0) {
        printf("  It cannot run here: %s\n", error.message);
    }
}

static int run_list(int argc, char **argv) {
    AUTO_COMMAND_LINE command_line line = {
        .usage = "cubby env list [FOLDER]...\n\n"
                 "The bundled environments and any others, with their tasks.",
        .max_arguments = MAX_ENVIRONMENTS};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    CUBBY_AUTO_VALUE cubby_value *folders = cubby_array();
    for (size_t i = 0; i < line.argument_count; i++) {
        cubby_array_push_take(folders, cubby_string(line.arguments[i]));
    }
    AUTO_ENVIRONMENTS environment_set set = {0};
    int status = environments_load(&set, folders);
    for (const environment *each = set.members; each < set.members + set.count; each++) {
        if (environment_find(&set, each->name) == each) {
            environment_print(each);
        }
    }
    return status;
}

static int play(trial_engine *boxes, const env_options *options, const episode_request *request) {
    (void)options;
    cubby_error error;
    return env_play(boxes, request, &error) < 0 ? command_fail(&error) : EXIT_DONE;
}

static int run_play(int argc, char **argv) {
    static const flag flags[] = {
        {"task", FLAG_STRING, AT(task), "NAME", "The task; else the environment's default"},
        {"seed", FLAG_NUMBER, AT(seed), "N", "Which version of it"},
        {NULL},
    };
    return verb_run(play,
                    "cubby env play [OPTIONS] [ENVIRONMENT]\n\n"
                    "One episode, with a command on each line of input." ENVIRONMENT_HELP,
                    flags, (env_options){.count = 1, .jobs = 1}, argc, argv);
}

static int check(trial_engine *boxes, const env_options *options, const episode_request *request) {
    cubby_error error;
    int result = env_check(boxes, request, (size_t)options->count, (size_t)options->jobs, &error);
    fflush(stdout);
    return result < 0 ? command_fail(&error) : EXIT_DONE;
}

static int run_check(int argc, char **argv) {
    static const flag flags[] = {
        {"task", FLAG_STRING, AT(task), "NAME", "One task; else all"},
        {"seeds", FLAG_NUMBER, AT(count), "N", "How many seeds to try on each task"},
        {"seed", FLAG_NUMBER, AT(seed), "N", "The first of them"},
        JOBS_FLAG,
        {NULL},
    };
    return verb_run(check,
                    "cubby env check [OPTIONS] [ENVIRONMENT]\n\n"
                    "Proves that the reference solution scores 1, that doing nothing earns 0, and\n"
                    "that a seed always gives the same episode." ENVIRONMENT_HELP,
                    flags, (env_options){.count = 5, .jobs = 4}, argc, argv);
}

static int eval_with(trial_engine *boxes, const env_options *options, eval_plan plan) {
    char dated[64];
    time_t now = time(NULL);
    strftime(dated, sizeof dated, "cubby-eval-%Y%m%d-%H%M%S.jsonl",
             gmtime_r(&now, &(struct tm){0}));
    plan.record_path = options->record ? options->record : dated;
    cubby_error error;
    return env_eval(boxes, &plan, &error) < 0 ? command_fail(&error) : EXIT_DONE;
}

static int eval(trial_engine *boxes, const env_options *options, const episode_request *request) {
    if (!options->server.url || !options->models) {
        return command_misuse("give --model-url URL, and --model NAME 1 to %d times",
                              MODEL_LIST_MAX);
    }
    AUTO_MODEL_LIST model_list models = {0};
    cubby_error error;
    if (model_flags_open(&options->server, options->models, &models, &error) < 0) {
        return command_misuse("%s", error.message);
    }
    eval_plan plan = {*request,     (size_t)options->count, (size_t)options->jobs,
                      models.items, models.count,           options->timeout_ms};
    return eval_with(boxes, options, plan);
}

static int run_eval(int argc, char **argv) {
    static const flag flags[] = {
        {"model", FLAG_LIST, AT(models), "NAME",
         "A model at --model-url; each plays the same episodes"},
        {"episodes", FLAG_NUMBER, AT(count), "N", "How many, each with the next seed", 'n'},
        {"seed", FLAG_NUMBER, AT(seed), "N", "The first seed"},
        {"task", FLAG_STRING, AT(task), "NAME", "One task; else each in turn"},
        JOBS_FLAG,
        {"timeout", FLAG_DURATION, AT(timeout_ms), "TIME", "For one episode; 0 is none"},
        {"record", FLAG_STRING, AT(record), "FILE",
         "A new JSONL file for every step; else cubby-eval-DATE-TIME.jsonl"},
        {NULL},
    };
    return verb_run(
        eval,
        "cubby env eval --model-url URL --model NAME [OPTIONS] [ENVIRONMENT]\n\n"
        "Sets Cubby's agent on seeded episodes." ENVIRONMENT_HELP,
        flags,
        (env_options){
            .uses_models = true, .count = 6, .jobs = 4, .timeout_ms = (int64_t)30 * 60 * 1000},
        argc, argv);
}

static int run_env(int argc, char **argv) {
    const command *const verbs[] = {
        &(command){"list", "Show the environments and their tasks", run_list},
        &(command){"play", "Play an episode at the terminal", run_play},
        &(command){"check", "Prove an environment sound", run_check},
        &(command){"eval", "Score the agent and a model on seeded episodes", run_eval},
    };
    return command_dispatch("cubby env", verbs, CUBBY_COUNT(verbs), argc, argv);
}

COMMAND("env", "Graded tasks in boxes", run_env);
