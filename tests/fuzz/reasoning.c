/* A model's text with reasoning in it, which gives the same answer however it is split. */
#include "tests/fuzz/fuzz.h"

#include <cubby/reasoning.h>
#include <sys/param.h>

static cubby_value *answer_of(cubby_text input, size_t step) {
    CUBBY_AUTO_REASONING_FILTER cubby_reasoning_filter filter =
        cubby_reasoning_filter_init(input.size + 1);
    for (size_t at = 0; at < input.size; at += step) {
        cubby_text piece = {input.data + at, MIN(step, input.size - at)};
        FUZZ_REQUIRE(cubby_reasoning_filter_add(&filter, piece) == 0);
    }
    cubby_reasoning_filter_end(&filter, input.size % 2 == 1);
    return cubby_bytes_take(&filter.answer);
}

void fuzz_reasoning(cubby_text input) {
    CUBBY_AUTO_VALUE cubby_value *whole = answer_of(input, MAX(input.size, 1));
    CUBBY_AUTO_VALUE cubby_value *split = answer_of(input, 1);
    FUZZ_REQUIRE(cubby_value_equals(whole, split));
}
