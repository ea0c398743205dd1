/* A model's Markdown, in each style. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/markup_rules.h"

void fuzz_markup(cubby_text input) {
    size_t max = 8 + input.size * 7 % 400;
    const markup_limits limits[] = {
        {MARKUP_PLAIN, max}, {MARKUP_HTML, max, true}, {MARKUP_SPANS, max, false, 10}};
    for (size_t i = 0; i < CUBBY_COUNT(limits); i++) {
        const char *broken = markup_broken_rule(input, limits[i]);
        fuzz_require(!broken, broken);
        cubby_value_free(markup_preview(input, limits[i], " …"));
    }
}
