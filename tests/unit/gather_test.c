/* Which waiting messages make a turn, and when. */
#include "tools/host/chat/gather.h"

#include <cubby/wait.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

/* A message is "SENDER KIND@SECOND". Its kind has w for words, f for a file, v for a recording, a
 * for an album, c for a command and h for a hundred files. Its id is its place, from 0.
 * "-SECONDS" after it says how much earlier it was sent than it came. */
static cubby_value *queue_of(const char *spelled) {
    cubby_value *queue = cubby_array();
    for (const char *at = spelled; *at; at += strspn(at, ", ")) {
        CUBBY_AUTO_FREE char *kind = strndup(at + 2, strcspn(at + 2, "@"));
        char *end = NULL;
        int64_t came_ms = (int64_t)(1000 * strtod(strchr(at, '@') + 1, &end));
        int64_t sent_at_ms = came_ms + (*end == '-' ? 1000 * strtoll(end, &end, 10) : 0);
        cubby_value *files = cubby_array();
        for (size_t left = strchr(kind, 'h') ? 100 : strpbrk(kind, "fv") != NULL; left > 0;
             left--) {
            const char *name = strchr(kind, 'v') ? "voice.ogg" : "a.csv";
            cubby_array_push_take(files, CUBBY_OBJECT_OF({"name", cubby_string(name)}));
        }
        cubby_array_push_take(
            queue, CUBBY_OBJECT_OF({"id", cubby_string_printf("%zu", cubby_count(queue))},
                                   {"sender", cubby_string_printf("%c", *at)},
                                   {"text", cubby_string(strpbrk(kind, "wc") ? "words" : "")},
                                   {"album", strchr(kind, 'a') ? cubby_string("7") : NULL},
                                   {"is_command", cubby_bool(strchr(kind, 'c') != NULL)},
                                   {"came_ms", cubby_int(came_ms)},
                                   {"sent_at_ms", cubby_int(sent_at_ms)}, {"attachments", files}));
        at = end;
    }
    return queue;
}

/* Each turn as its messages' ids, and the second before which it does not start. */
static void expect_turns(const char *spelled, int64_t gather_ms, const char *expected) {
    CUBBY_AUTO_VALUE cubby_value *queue = queue_of(spelled);
    CUBBY_AUTO_BUFFER cubby_buffer turns = cubby_buffer_init(1000);
    size_t first = 0;
    for (int64_t due;
         (due = gather_due(queue, gather_ms, 0, (gather_gate){0}, &first)) != CUBBY_NEVER;) {
        CUBBY_AUTO_VALUE cubby_value *message = gather_take(queue, first, gather_ms);
        CUBBY_AUTO_VALUE cubby_value *members = gather_members(message);
        cubby_buffer_append_string(&turns, turns.size ? " " : "");
        for (size_t i = 0; i < cubby_count(members); i++) {
            cubby_buffer_append_text(&turns, cubby_get_text(cubby_at(members, i), "id"));
        }
        cubby_buffer_printf(&turns, "@%g", (double)due / 1000);
    }
    if (!cubby_text_equals(cubby_buffer_text(&turns), expected)) {
        fail_msg("%s gives %s, not %s", spelled, turns.data, expected);
    }
}

static void files_wait_for_what_belongs_to_them_and_words_never_wait(void **state) {
    static const char *const cases[][2] = {
        {"A w@5", "0@0"},
        {"A @5", "0@0"},
        {"A w@1, A w@1", "0@0 1@0"},
        {"A f@1", "0@11"},
        {"A v@1", "0@3"},
        {"A wf@1", "0@3"},
        {"A f@1, A w@9", "01@0"},
        {"A f@1, A w@900", "01@0"},
        {"A f@1, A f@8, A f@15", "012@25"},
        {"A f@1, A f@2, A w@3, A w@4", "012@0 3@0"},
        {"A w@1, A f@2", "01@4"},
        {"A w@1, A f@30, A w@31", "0@0 12@0"},
        {"A wfa@1, A fa@1, A fa@2", "012@4"},
        {"A fa@1, A w@1.5", "01@3"},
        {"A f@1, B w@2", "1@0 0@11"},
        {"A f@1, B f@2, A w@3, B w@4", "02@0 13@0"},
        {"A f@1, A c@2, A w@3", "0@0 1@0 2@0"},
        {"A c@1, A f@2", "0@0 1@12"},
        {"A h@1, A f@2", "0@0 1@12"},
        {"A f@0, A f@9, A f@18, A f@27, A f@36, A f@45, A f@54", "0123456@60"},
        {"A f@1-9000, A w@1-8970", "01@0"},
        {"A f@1-9000, A w@1-60", "0@0 1@0"},
        {"A w@1-9000, A f@1-8995", "01@3"},
        {"A w@1-9000, A f@1-60, A w@1-55", "0@0 12@0"},
    };
    (void)state;
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        expect_turns(cases[i][0], 10000, cases[i][1]);
    }
    expect_turns("A f@1", 0, "0@1");
    expect_turns("A wf@1, A wf@1", 0, "0@0 1@1");
    expect_turns("A wfa@1, A fa@2", 0, "01@4");
}

static void the_answer_goes_to_the_message_with_the_words(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *queue = queue_of("A f@1, A wf@2, A w@3, A f@4");
    CUBBY_AUTO_VALUE cubby_value *message = gather_take(queue, 0, 10000);
    assert_string_equal(cubby_get_string(message, "id", ""), "2");
    assert_string_equal(cubby_get_string(message, "text", ""), "words\nwords");
    assert_int_equal(cubby_count(cubby_get(message, "attachments")), 3);
    assert_int_equal(cubby_count(queue), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_wait_for_what_belongs_to_them_and_words_never_wait),
        cmocka_unit_test(the_answer_goes_to_the_message_with_the_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
