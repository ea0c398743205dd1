/* A frame from NapCat, read as an event, as an answer, and as a string of CQ codes. */
#include "tests/fuzz/fuzz.h"
#include "tools/bot/platforms/onebot/frames.h"

#include <cubby/encoding.h>
#include <string.h>

#define BOT 10001

static bool is_number(const char *id) {
    return *id && !id[strspn(id, "0123456789")];
}

static void read_message(const cubby_value *event) {
    CUBBY_AUTO_VALUE cubby_value *read = onebot_message_read(event, BOT);
    if (!read) {
        return;
    }
    chat_name chat = {.id = cubby_get_string(read, "chat", ""),
                      .group = cubby_get_bool(read, "group", false)};
    CUBBY_AUTO_VALUE cubby_value *number = onebot_chat_member(&chat).value;
    FUZZ_REQUIRE(!cubby_value_failed(read) && is_number(cubby_as_string(number, "")));
    FUZZ_REQUIRE(is_number(chat.id) != chat.group);
    FUZZ_REQUIRE(is_number(cubby_get_string(read, "sender", "")));
    const cubby_value *files = cubby_get(read, "attachments");
    for (size_t i = 0; i < cubby_count(files); i++) {
        const cubby_value *file = cubby_at(files, i);
        FUZZ_REQUIRE(cubby_get_string(file, "name", NULL) && !cubby_get(file, "path"));
    }
}

void fuzz_onebot(cubby_text input) {
    CUBBY_AUTO_VALUE cubby_value *frame = NULL;
    cubby_json_parse(input, &frame, NULL);
    read_message(frame);
    onebot_is_robot(cubby_get(frame, "data"), BOT);
    cubby_error error;
    fuzz_succeeded(onebot_result("send_msg", frame, "secret", &error), &error);
    CUBBY_AUTO_VALUE cubby_value *codes =
        CUBBY_OBJECT_OF({"message_type", cubby_string("private")}, {"user_id", cubby_int(1)},
                        {"message", cubby_string_text(input)});
    read_message(codes);
}
