/* Reuse key templates. */
#include "plugin/box/reuse_key.h"

#include "tests/fuzz/fuzz.h"

#include <string.h>

void fuzz_reuse_key(cubby_text input) {
    CUBBY_AUTO_VALUE cubby_value *template = cubby_string_text(input);
    CUBBY_AUTO_VALUE cubby_value *names = CUBBY_OBJECT_OF(
        {"global", cubby_string("global")}, {"n", cubby_int(-7)}, {"f", cubby_float(0.5)},
        {"b", cubby_bool(true)}, {"z", cubby_null()}, {"o", cubby_object()},
        {"t", cubby_value_ref(template)}, {"中", cubby_string("{n}")});
    CUBBY_AUTO_VALUE cubby_value *key = NULL;
    cubby_error error;
    if (fuzz_succeeded(reuse_key_fill(template, names, &key, &error), &error)) {
        const char *text = cubby_as_string(key, "");
        FUZZ_REQUIRE(text[0] != '\0' && cubby_text_count_chars(cubby_as_text(key)) <= 1024);
        FUZZ_REQUIRE(strpbrk(cubby_as_text(template).data, "{}") != NULL ||
                     cubby_value_equals(key, template));
    }
}
