/* Which messages are a stop. */
#include "plugin/stop_word.h"

#include "tests/unit/support/literal.h"

static void expect_all(const char *const *messages, size_t count, bool expected) {
    for (size_t i = 0; i < count; i++) {
        if (stop_word_is_all(cubby_text_of(messages[i])) != expected) {
            fail_msg("\"%s\" is %s", messages[i], expected ? "a stop" : "no stop");
        }
    }
}

static void the_bare_word_stops_as_people_type_it(void **state) {
    (void)state;
    static const char *const messages[] = {
        "/stop",
        "stop",
        " STOP!!!\r\n",
        "\xEF\xBB\xBFstop",
        "stop stop",
        "Please stop it now.",
        "ｓｔｏｐ",
        "stop 🛑",
        "@bot stop",
        "<@U123> stop",
        "/stop@cubby_bot",
        "@bot停止",
        "cancel",
        "停",
        "停止！",
        "快停下来吧",
        "别跑了",
        "取消",
        "やめて",
        "止めてください",
        "중지해줘",
        "¡Para!",
        "Arrête",
        "ARRÊTE",
        "Stopp, bitte",
        "СТОП",
        "İptal",
        "Dừng lại",
        "หยุด",
        "توقف",
        "रुको",
    };
    expect_all(messages, CUBBY_COUNT(messages), true);
}

static void a_message_that_says_more_is_for_the_model(void **state) {
    (void)state;
    static const char *const messages[] = {
        "",           "please",         "@stop",      "stop the server",
        "don't stop", "stop at row 10", "stopwatch",  "nonstop",
        "stop.txt",   "bus stop",       "停止服务器", "不要停",
        "停车场",     "para mí",        "stop 2",     "\xFF\xFEstop it all",
    };
    expect_all(messages, CUBBY_COUNT(messages), false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_bare_word_stops_as_people_type_it),
        cmocka_unit_test(a_message_that_says_more_is_for_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
