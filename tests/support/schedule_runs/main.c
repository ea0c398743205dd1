/* For a comparison with another calendar library. Reads lines of NOW|ZONE|AT|REPEAT|COUNT, and
 * prints the moments of each one's first runs, each found from the one before as the clock does. */
#include "tools/bot/schedules/timing.h"

#include <stdio.h>
#include <string.h>

static int print_runs(char *line, cubby_error *error) {
    timing_request request = {.usual = {"UTC", strtoll(strsep(&line, "|"), NULL, 10)}};
    request.zone = strsep(&line, "|");
    request.at = strsep(&line, "|");
    request.repeat = strsep(&line, "|");
    timing made;
    CUBBY_TRY(timing_make(&request, &made, error));
    CUBBY_AUTO_BUFFER cubby_buffer stored = cubby_buffer_init(RULE_MAX_BYTES);
    rule_append_text(&made.rule, &stored);
    series read = {.zone = made.zone.name, .start = made.start};
    CUBBY_TRY(rule_parse(stored.data, &request.usual, &read.rule, error));
    int found = 1;
    for (int64_t left = strtoll(line, NULL, 10), due = made.runs[0]; left > 0 && found; left--) {
        printf("%lld ", (long long)due);
        CUBBY_TRY(found = runs_after(&read, due, &due, 1, error));
    }
    return 0;
}

int main(void) {
    for (char line[RULE_MAX_BYTES]; fgets(line, sizeof line, stdin);) {
        cubby_error error;
        puts(print_runs(line, &error) < 0 ? error.message : "");
    }
    return 0;
}
