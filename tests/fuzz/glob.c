/* The globs that a model gives the file tools. */
#include "box/init/files/pattern.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

void fuzz_glob(cubby_text input) {
    CUBBY_AUTO_VALUE cubby_value *whole = cubby_string_text(input);
    cubby_text glob = cubby_text_of(cubby_as_text(whole).data);
    CUBBY_CLEANUP(pattern_clear) pattern *compiled = NULL;
    cubby_error error;
    bool made = fuzz_succeeded(pattern_new_glob(glob, input.size % 2, &compiled, &error), &error);
    size_t start = 0;
    if (made) {
        fuzz_succeeded(pattern_find(compiled, cubby_text_of("src/报告.c"), &start, &error), &error);
    }

    /* Nothing but a glob's own marks has a meaning, whatever it has in a regular expression. */
    if (!strpbrk(glob.data, "*?[{\\") && cubby_text_is_utf8(glob) && glob.size <= 4096) {
        FUZZ_REQUIRE(made && pattern_find(compiled, glob, &start, NULL) == 1);
    }
}
