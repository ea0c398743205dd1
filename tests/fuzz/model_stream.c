/* A model server's answer, in each dialect. How its bytes are split must not change the result. */
#include "tests/fuzz/fuzz.h"
#include "tools/model/broken_calls.h"
#include "tools/model/kind.h"
#include "tools/model/response.h"

#include <cubby/encoding.h>

/* Tool calls may get random ids, so the text and the number of items are compared. */
static int collect(void *user, const cubby_value *item, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer written = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(user, cubby_as_text(cubby_get_path(item, "chunk.content")));
    cubby_buffer_append_string(user, "|");
    return cubby_json_write(&written, item, error);
}

static cubby_value *read_in_steps(const dialect *spoken, cubby_text input, size_t step) {
    CUBBY_AUTO_BUFFER cubby_buffer seen = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    AUTO_COMPLETION completion reply = {collect, &seen, input.size % 2 == 0, "secret"};
    AUTO_RESPONSE response body = response_init(spoken, &reply);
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

typedef struct canned {
    model kind;
    const dialect *spoken;
    cubby_text input;
} canned;

static int stream_canned(model *kind, const model_call *call, model_sink sink, void *user,
                         cubby_error *error) {
    (void)call;
    const canned *self = (canned *)kind;
    AUTO_COMPLETION completion reply = {.sink = sink, .user = user, .origin = "here"};
    AUTO_RESPONSE response body = response_init(self->spoken, &reply);
    CUBBY_TRY(response_feed(&body, self->input, error));
    return response_end(&body, error);
}

/* What a server put into a reply is read again when the reply is sent back. */
static void send_back(const dialect *spoken, cubby_text input) {
    canned server = {{stream_canned}, spoken, input};
    CUBBY_AUTO_VALUE cubby_value *data = CUBBY_OBJECT_OF({"messages", cubby_array()});
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    cubby_error error;
    if (model_invoke(&server.kind, &(model_call){data}, &reply, &error) == 0) {
        cubby_object_set_take(data, "messages",
                              CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(reply, "message"))));
        AUTO_REQUEST request asked = request_from(data, "m", "here");
        CUBBY_AUTO_VALUE cubby_value *body = spoken->write(&asked);
        FUZZ_REQUIRE(!cubby_value_failed(body));
    }
}

void fuzz_model_stream(cubby_text input) {
    CUBBY_AUTO_VALUE cubby_value *mended = broken_calls_mend(input);
    for (size_t i = 0; i <= DIALECT_COUNT; i++) {
        const dialect *spoken = i < DIALECT_COUNT ? dialects[i] : &dialect_ollama;
        CUBBY_AUTO_VALUE cubby_value *whole = read_in_steps(spoken, input, input.size);
        CUBBY_AUTO_VALUE cubby_value *split = read_in_steps(spoken, input, 1 + input.size % 5);
        FUZZ_REQUIRE(cubby_value_equals(whole, split));
        send_back(spoken, input);
    }
}
