/* Updates of Telegram's Bot API. */
#include "tests/fuzz/fuzz.h"
#include "tools/bot/platforms/telegram/update.h"

#include <cubby/encoding.h>
#include <string.h>

void fuzz_telegram(cubby_text input) {
    CUBBY_AUTO_VALUE cubby_value *update = NULL, *start = events_read_start(input, 2);
    CUBBY_AUTO_VALUE cubby_value *absurd =
        telegram_read_absurd(&(telegram_bot){7, "our_bot"}, start);
    FUZZ_REQUIRE(!absurd || incoming_view("telegram", absurd).unreadable);
    cubby_error error;
    if (!fuzz_succeeded(cubby_json_parse(input, &update, &error), &error)) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *read =
        telegram_read_update(&(telegram_bot){7, "our_bot"}, update);
    if (!read) {
        return;
    }
    host_message message = incoming_view("telegram", read);
    FUZZ_REQUIRE(!cubby_value_failed(read) && message.chat.id);
    if (cubby_get(read, "moved_to")) {
        return;
    }
    FUZZ_REQUIRE(message.id && message.sender && cubby_text_is_utf8(message.text));
    FUZZ_REQUIRE(message.chat.group || !message.overheard);
    FUZZ_REQUIRE(message.answers || telegram_message_number(7, message.chat.id, message.id) != 0);
    FUZZ_REQUIRE(!cubby_get_path(update, "message.sender_chat") || cubby_get(read, "edits") ||
                 strchr(message.sender, ':'));

    /* A path would be a file of the host's. */
    const cubby_value *file = cubby_at(message.attachments, 0);
    FUZZ_REQUIRE(!file || (cubby_get_string(file, "name", NULL) && !cubby_get(file, "path")));
}
