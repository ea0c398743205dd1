/* A Matrix event, from its JSON to a message. */
#include "tests/fuzz/fuzz.h"
#include "tools/bot/platforms/matrix/event.h"

#include <cubby/encoding.h>

void fuzz_matrix_event(cubby_text input) {
    CUBBY_AUTO_BUFFER cubby_buffer json = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_VALUE cubby_value *plain = NULL;
    CUBBY_AUTO_VALUE cubby_value *event = NULL;
    cubby_error error;
    cubby_buffer_append_text(&json, input);
    cubby_json_parse(input, &plain, NULL);
    if (!fuzz_succeeded(events_parse(&json, 1, &event, &error), &error)) {
        FUZZ_REQUIRE(!plain);
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *members =
        CUBBY_OBJECT_OF({"@bot:example.org", cubby_string("Cubby")},
                        {"@member:example.org", cubby_value_ref(cubby_get(event, "name"))});
    CUBBY_AUTO_VALUE cubby_value *message = matrix_message_read(event, members, "@bot:example.org");
    if (message && !cubby_get(message, "deletes")) {
        CUBBY_AUTO_VALUE cubby_value *written = cubby_json_string(message);
        FUZZ_REQUIRE(!cubby_value_failed(written));
        FUZZ_REQUIRE(cubby_get_string(message, "id", "")[0] == '$');
        FUZZ_REQUIRE(cubby_text_is_utf8(cubby_get_text(message, "text")));
        FUZZ_REQUIRE(cubby_get_text(message, "text").size <= 3 * input.size);
    }
}
