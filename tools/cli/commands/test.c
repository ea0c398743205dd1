/* `cubby test`: runs scenarios against a plugin. */
#include "tools/cli/command.h"
#include "tools/cli/flags/engine.h"
#include "tools/harness/suite.h"

#include <string.h>

/* Scenarios mostly wait. */
#define JOBS_PER_CORE 4

typedef struct test_options {
    suite_options suite;
    const char *encoding;
} test_options;

#define AT(member) offsetof(test_options, member)

static const flag test_flags[] = {
    {"plugin", FLAG_STRING, AT(suite.plugin), "NAME|FILE",
     "The plugin, for scenarios that name none; else Cubby's agent"},
    {"encoding", FLAG_STRING, AT(encoding), "NAME", "msgpack, json or both"},
    {"jobs", FLAG_NUMBER, AT(suite.jobs), "N", "Scenarios to run at once", 'j'},
    {"timeout", FLAG_DURATION, AT(suite.timeout_ms), "TIME", "The limit for each scenario"},
    {"verbose", FLAG_SWITCH, AT(suite.verbose), NULL, "Print all that each step observed", 'v'},
    {NULL},
};

static bool read_box_flags(int argc, char **argv, engine_settings *settings) {
    *settings = engine_flags_default();
    AUTO_COMMAND_LINE command_line line = {.usage = "cubby test",
                                           FLAG_GROUPS({"Boxes", engine_box_flags, settings})};
    return command_line_parse(&line, argc, argv) < 0;
}

static int run_test(int argc, char **argv) {
    int64_t jobs = JOBS_PER_CORE * sysconf(_SC_NPROCESSORS_ONLN);
    test_options options = {.suite = {.read_box_flags = read_box_flags,
                                      .jobs = jobs < SUITE_MAX_JOBS ? jobs : SUITE_MAX_JOBS,
                                      .timeout_ms = 120000},
                            .encoding = "msgpack"};
    AUTO_COMMAND_LINE command_line line = {
        .usage = "cubby test [OPTIONS] SCENARIO...\n\n"
                 "A SCENARIO is a JSON file, or a folder of them at any depth.",
        FLAG_GROUPS({"Options", test_flags, &options}),
        .min_arguments = 1,
        .max_arguments = SIZE_MAX};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    suite_options *suite = &options.suite;
    bool both = strcmp(options.encoding, "both") == 0;
    suite->msgpack = both || strcmp(options.encoding, "msgpack") == 0;
    suite->json = both || strcmp(options.encoding, "json") == 0;
    if (!suite->msgpack && !suite->json) {
        return command_misuse("--encoding must be msgpack, json or both, not %s", options.encoding);
    }
    if (suite->jobs < 1 || suite->jobs > SUITE_MAX_JOBS) {
        return command_misuse("--jobs must be from 1 to %d", SUITE_MAX_JOBS);
    }
    if (suite->timeout_ms < 1 || suite->timeout_ms > INT32_MAX) {
        return command_misuse("--timeout must be from 1ms to 24d");
    }
    CUBBY_AUTO_VALUE cubby_value *paths = cubby_array();
    for (size_t i = 0; i < line.argument_count; i++) {
        size_t before = cubby_count(paths);
        cubby_error error;
        if (suite_find(line.arguments[i], paths, &error) < 0) {
            return command_fail(&error);
        }
        if (cubby_count(paths) == before) {
            cubby_fail(&error, CUBBY_NOT_FOUND, "%s holds no *.json scenario", line.arguments[i]);
            return command_fail(&error);
        }
    }
    if (!suite->verbose) {
        /* A failure is shown with its log, which routine lines would bury it in. */
        setenv("CUBBY_LOG", "warning", 0);
    }
    return suite_run(suite, paths) ? EXIT_DONE : EXIT_FAILED;
}

COMMAND("test", "Run scenarios against a plugin, with a scripted model and injected faults",
        run_test);
