/* A schedule's times as a model writes them: `at`, `repeat` and `zone`, with a | between them. */
#include "tests/fuzz/fuzz.h"
#include "tools/bot/schedules/timing.h"

#include <string.h>

#define NOW 1798796250

void fuzz_schedule(cubby_text input) {
    CUBBY_AUTO_FREE char *copy = strndup(input.data ?: "", input.size);
    char *rest = copy;
    timing_request request = {.usual = {"UTC", NOW}, .min_interval_s = 600};
    request.at = strsep(&rest, "|") ?: "";
    request.repeat = strsep(&rest, "|") ?: "";
    request.zone = rest ?: "";
    timing made;
    cubby_error error;
    if (!fuzz_succeeded(timing_make(&request, &made, &error), &error)) {
        return;
    }
    FUZZ_REQUIRE(made.run_count > 0 && made.runs[0] >= NOW);
    if (made.repeats) {
        /* What is stored gives the runs that the model was told of. */
        CUBBY_AUTO_BUFFER cubby_buffer stored = cubby_buffer_init(RULE_MAX_BYTES);
        rule_append_text(&made.rule, &stored);
        series read = {.zone = made.zone.name, .start = made.start};
        int64_t runs[TIMING_SHOWN_RUNS] = {0};
        FUZZ_REQUIRE(rule_parse(stored.data, &request.usual, &read.rule, &error) == 0);
        FUZZ_REQUIRE(runs_after(&read, NOW, runs, TIMING_SHOWN_RUNS, &error) == made.run_count);
        FUZZ_REQUIRE(memcmp(runs, made.runs, sizeof runs) == 0);
    }
}
