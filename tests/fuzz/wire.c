/* What peers and boxes send: RPC frames in both encodings, error frames, the init's messages. */
#include "box/init/wire.h"

#include "sdk/core/msgpack.h"
#include "sdk/net/rpc_state.h"
#include "tests/fuzz/fuzz.h"

#include <cubby/encoding.h>
#include <cubby/host.h>

/* Whatever was read can be written in either encoding, and reads back as the same. */
static void check_round_trips(const cubby_value *value) {
    CUBBY_AUTO_BUFFER cubby_buffer packed = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_VALUE cubby_value *unpacked = NULL;
    FUZZ_REQUIRE(value_to_msgpack(&packed, value, NULL) == 0);
    FUZZ_REQUIRE(value_from_msgpack(cubby_buffer_text(&packed), &unpacked, NULL) == 0);
    FUZZ_REQUIRE(cubby_value_equals(value, unpacked));
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(value);
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    FUZZ_REQUIRE(cubby_text_is_utf8(cubby_as_text(json)));
    FUZZ_REQUIRE(cubby_json_parse(cubby_as_text(json), &parsed, NULL) == 0);
    CUBBY_AUTO_VALUE cubby_value *again = cubby_json_string(parsed);
    FUZZ_REQUIRE(cubby_value_equals(json, again));
}

void fuzz_frame(cubby_text input) {
    CUBBY_AUTO_VALUE cubby_value *frame = cubby_bytes(input.data, input.size); /* Adds a NUL. */
    cubby_text bytes = cubby_as_text(frame);
    for (int binary = 0; binary < 2; binary++) {
        CUBBY_AUTO_VALUE cubby_value *message = NULL;
        cubby_error error;
        rpc_wire_is_response(binary, bytes);
        if (!fuzz_succeeded(rpc_wire_decode(binary, bytes, &message, &error), &error)) {
            rpc_wire_id(binary, bytes);
        }
        check_round_trips(message);
    }
}

void fuzz_error_frame(cubby_text input) {
    CUBBY_AUTO_VALUE cubby_value *failure = CUBBY_OBJECT_OF({"message", cubby_string_text(input)});
    CUBBY_AUTO_VALUE cubby_value *frame = cubby_frame_read(failure);
    CUBBY_AUTO_BUFFER cubby_buffer written = cubby_buffer_init(CUBBY_FRAME_MAX_CHARS);
    if (frame != NULL && cubby_frame_write(&written, frame, NULL) == 0) {
        cubby_object_set_take(failure, "message", cubby_string_take(&written));
        CUBBY_AUTO_VALUE cubby_value *again = cubby_frame_read(failure);
        FUZZ_REQUIRE(cubby_value_equals(cubby_get(frame, "code"), cubby_get(again, "code")));
    }
}

void fuzz_init_message(cubby_text input) {
    AUTO_MESSAGE wire_message message = {0};
    cubby_error error;
    if (fuzz_succeeded(wire_parse(input, &message, &error), &error)) {
        FUZZ_REQUIRE(message.kind >= WIRE_LAUNCH && message.kind < WIRE_KIND_COUNT);
        FUZZ_REQUIRE(message.body == NULL || cubby_value_is(message.body, CUBBY_OBJECT));
        free(wire_strings(cubby_get(message.body, "argv")));
    }
}
