/* Under libFuzzer, runs the target that FUZZ_TARGET names. In any other build, gives every target
 * the inputs kept for it, as a test. */
#include "sdk/core/file.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    void (*run)(cubby_text input);
} targets[] = {
    {"bot_file", fuzz_bot_file},
    {"frame", fuzz_frame},
    {"error_frame", fuzz_error_frame},
    {"reuse_key", fuzz_reuse_key},
    {"model_stream", fuzz_model_stream},
    {"reasoning", fuzz_reasoning},
    {"init_message", fuzz_init_message},
    {"package", fuzz_package},
    {"proxy_http", fuzz_proxy_http},
    {"request", fuzz_request},
    {"schedule", fuzz_schedule},
    {"glob", fuzz_glob},
    {"folder_zip", fuzz_folder_zip},
    {"matrix_event", fuzz_matrix_event},
    {"telegram", fuzz_telegram},
    {"onebot", fuzz_onebot},
    {"markup", fuzz_markup},
    {"mcp", fuzz_mcp},
};

void fuzz_require(bool holds, const char *what) {
    if (!holds) {
        (void)fprintf(stderr, "this does not hold: %s\n", what);
        abort();
    }
}

bool fuzz_succeeded(int result, const cubby_error *error) {
    FUZZ_REQUIRE(result >= 0 || (error->code == result && error->message[0] != '\0' &&
                                 cubby_text_is_utf8(cubby_text_of(error->message))));
    return result >= 0;
}

#ifdef FUZZ_ENGINE
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static size_t chosen;
    while (!cubby_text_equals(cubby_text_of(getenv("FUZZ_TARGET")), targets[chosen].name)) {
        FUZZ_REQUIRE(++chosen < CUBBY_COUNT(targets));
    }
    targets[chosen].run((cubby_text){(const char *)data, size});
    return 0;
}
#else
int main(void) {
    for (size_t i = 0; i < CUBBY_COUNT(targets); i++) {
        CUBBY_AUTO_VALUE cubby_value *pattern =
            cubby_string_printf("%s/%s/*", FUZZ_INPUTS, targets[i].name);
        glob_t found;
        FUZZ_REQUIRE(glob(cubby_as_text(pattern).data, 0, NULL, &found) == 0);
        for (size_t at = 0; at < found.gl_pathc; at++) {
            CUBBY_AUTO_BUFFER cubby_buffer input = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
            (void)fprintf(stderr, "%s\n", found.gl_pathv[at]);
            FUZZ_REQUIRE(file_read(AT_FDCWD, found.gl_pathv[at], &input, NULL) == 0);
            targets[i].run(cubby_buffer_text(&input));
        }
        globfree(&found);
    }
    return 0;
}
#endif
