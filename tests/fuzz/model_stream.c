/* A model server's answer. How its bytes are split must not change the result. */
#include "tests/fuzz/fuzz.h"
#include "tools/model/response.h"

#include <cubby/encoding.h>

/* Tool calls may get random ids, so the text and the number of items are compared. */
static int collect(void *user, const cubby_value *item, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer written = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(user, cubby_as_text(cubby_get_path(item, "chunk.content")));
    cubby_buffer_append_string(user, "|");
    return cubby_json_write(&written, item, error);
}

static cubby_value *read_in_steps(cubby_text input, size_t step) {
    CUBBY_AUTO_BUFFER cubby_buffer seen = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    AUTO_COMPLETION completion reply = {collect, &seen, input.size % 2 == 0, "secret"};
    AUTO_RESPONSE response body = response_init(&reply);
    cubby_error error;
    int result = 0;
    for (size_t at = 0; at < input.size && result == 0; at += step) {
        size_t size = input.size - at < step ? input.size - at : step;
        result = response_feed(&body, (cubby_text){input.data + at, size}, &error);
    }
    result = result == 0 ? response_end(&body, &error) : result;
    fuzz_succeeded(result, &error);
    cubby_buffer_printf(&seen, "%d", result);
    return cubby_string_take(&seen);
}

void fuzz_model_stream(cubby_text input) {
    CUBBY_AUTO_VALUE cubby_value *whole = read_in_steps(input, input.size);
    CUBBY_AUTO_VALUE cubby_value *split = read_in_steps(input, 1 + input.size % 5);
    FUZZ_REQUIRE(cubby_value_equals(whole, split));
}
