/* Files from a platform that lies, stalls and breaks off, and gathered files across a restart. */
#include "tests/unit/support/expect.h"
#include "tests/unit/support/host_fixture.h"
#include "tools/host/attachment.h"

#include <cubby/encoding.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define MIB (1 << 20)

static const chat_name PERSON = {"one", "7"};
static platform unsteady;
static atomic_int fetches, breaks, inline_pictures, looked_up;

/* A remote is {bytes, code, breaks}. After its bytes it fails with `code`, or so many times. */
static int fetch(void *user, const cubby_value *remote, platform_sink *sink, void *sink_user,
                 cubby_wait wait, cubby_error *error) {
    fetches++;
    CUBBY_TRY(
        memory_platform.fetch(user, cubby_get(remote, "bytes"), sink, sink_user, wait, error));
    int code = (int)cubby_get_int(remote, "code", 0);
    if (cubby_get(remote, "breaks") && breaks++ < cubby_get_int(remote, "breaks", 0)) {
        code = CUBBY_DISCONNECTED;
    }
    return code ? cubby_fail(error, code, "it broke off") : 0;
}

static int look_up(void *user, const chat_name *chat, const char *id, cubby_value **message,
                   cubby_wait wait, cubby_error *error) {
    (void)user, (void)chat, (void)id, (void)wait;
    looked_up = true;
    return cubby_json_parse(
        cubby_text_of(
            "{\"attachments\": [{\"name\": \"old.png\", \"remote\": {\"bytes\": 1000}}]}"),
        message, error);
}

static void observe(void *user, host_turn *turn, const char *kind, const cubby_value *record) {
    const cubby_value *parts = cubby_get_path(record, "input.contents");
    (void)user, (void)turn, (void)kind;
    for (size_t i = 0; i < cubby_count(parts); i++) {
        inline_pictures += cubby_get_text(cubby_at(parts, i), "image_base64").size > 0;
    }
}

static void open_unsteady(host_fixture *self, int64_t max_fetch_bytes) {
    unsteady = memory_platform;
    unsteady.fetch = fetch;
    unsteady.look_up = look_up;
    unsteady.limits.max_fetch_bytes = max_fetch_bytes;
    self->accounts[0].platform = &unsteady;
    self->engine.max_file_bytes = 2 * MIB;
    self->options.observe = observe;
    fetches = breaks = inline_pictures = 0;
    host_fixture_open(self);
}

static cubby_value *parsed(const char *json) {
    cubby_value *value = NULL;
    assert_int_equal(cubby_json_parse(cubby_text_of(json), &value, NULL), 0);
    return value;
}

static const char *send_files(host_fixture *self, const char *json, const char *words) {
    CUBBY_AUTO_VALUE cubby_value *files = parsed(json);
    GIVE(self, words, PERSON, .attachments = files);
    host_fixture_settle(self, PERSON);
    return memory_said(&self->one, "7");
}

static void each_file_arrives_whole_or_its_user_is_told_why_not(void **state) {
    static const struct {
        const char *members;
        int code, fetches;
        const char *said; /* The notice, and what is then in the box. */
    } cases[] = {
        {"\"size\": 1, \"remote\": {\"bytes\": 600000", 0, 1, "[600000]"},
        {"\"size\": 900000, \"remote\": {\"bytes\": 1000", 0, 1, "[1000]"},
        {"\"size\": -7, \"remote\": {\"bytes\": 2000", 0, 1, "[2000]"},
        {"\"size\": \"many\", \"remote\": {\"bytes\": 0", 0, 1, "[0]"},
        {"\"remote\": {\"bytes\": 700000, \"breaks\": 1", 0, 2, "[700000]"},
        {"\"size\": 1048577, \"remote\": {\"bytes\": 0", 0, 0,
         "\"f\" has 1.1 MiB, and this platform gives a bot no file over 1 MiB. Split it"},
        {"\"size\": 9223372036854775807, \"remote\": {\"bytes\": 0", 0, 0, "has 8796093022208 MiB"},
        {"\"size\": 5, \"remote\": {\"bytes\": 9223372036854775807", 0, 1, "has more than 1 MiB"},
        {"\"remote\": {\"bytes\": 0", CUBBY_TOO_LARGE, 1, "has more than 1 MiB"},
        {"\"remote\": {\"bytes\": 0", CUBBY_NOT_FOUND, 1, "It may have expired or been deleted."},
        {"\"remote\": {\"bytes\": 700000", CUBBY_DISCONNECTED, 3,
         "\"f\" could not be fetched (it broke off). Try sending it again."},
        {"\"other\": {\"bytes\": 0", 0, 0, "\"f\" came with no content"},
    };
    host_fixture *self = *state;
    open_unsteady(self, MIB);
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        size_t before = strlen(memory_said(&self->one, "7"));
        fetches = 0;
        CUBBY_AUTO_VALUE cubby_value *json = cubby_string_printf(
            "[{\"name\": \"f\", %s, \"code\": %d}}]", cases[i].members, cases[i].code);
        const char *said =
            before + send_files(self, cubby_as_text(json).data,
                                "<<run echo [$(find . -path '*inbox/*' -printf %s -delete)]>>");
        expect_text_holds(said, cases[i].said);
        expect_text_holds(said, cases[i].said[0] == '[' ? cases[i].said : "[]");
        assert_int_equal(fetches, cases[i].fetches);
    }
    CUBBY_AUTO_VALUE cubby_value *many = cubby_array();
    for (int i = 0; i < 10; i++) {
        cubby_array_push_take(many, parsed("{\"name\": \"big\", \"size\": 5000000}"));
    }
    size_t before = memory_count(&self->one, "send", "7");
    GIVE(self, "<<say done>>", PERSON, .attachments = many);
    host_fixture_settle(self, PERSON);
    assert_int_equal(memory_count(&self->one, "send", "7") - before, 5);
    expect_text_holds(memory_said(&self->one, "7"), "|More files could not be fetched.|done");
}

static int drop(void *user, cubby_text bytes, cubby_error *error) {
    (void)user, (void)bytes, (void)error;
    return 0;
}

static int trickle(void *user, const cubby_value *remote, platform_sink *sink, void *sink_user,
                   cubby_wait wait, cubby_error *error) {
    (void)user, (void)remote;
    for (;;) {
        CUBBY_TRY(sink(sink_user, cubby_text_of("x"), error));
        CUBBY_TRY(cubby_wait_sleep(wait, 5, "the test", error));
    }
}

static void a_trickle_is_given_up_for_good(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *file = parsed("{\"name\": \"slow\", \"remote\": 1}");
    attachment_reader reader = {
        file, {trickle, .max_bytes = MIB, .grace_ms = 20}, cubby_wait_forever()};
    cubby_error error;
    assert_int_equal(attachment_read(&reader, drop, NULL, &error), CUBBY_TIMED_OUT);
    expect_text_holds(error.message, "\"slow\" was given up, because it came at under 10 kB");
    assert_false(attachment_try_again(&reader));
}

static void any_name_gives_a_file_in_the_inbox(void **state) {
    host_fixture *self = *state;
    open_unsteady(self, 0);
    CUBBY_AUTO_VALUE cubby_value *json = cubby_string_printf(
        "[{\"name\": \"../../etc/x\", %1$s}, {\"name\": \"..\\\\x\", %1$s}, {\"name\": \"\", %1$s},"
        " {\"name\": \"..\", %1$s}, {\"name\": 7, %1$s}, {\"name\": \"a\\n\\u0000$(b)\", %1$s},"
        " {\"name\": \"%2$05000d.csv\", %1$s}]",
        "\"remote\": {\"bytes\": 1000}", 0);
    expect_text_holds(
        send_files(self, cubby_as_text(json).data,
                   "<<run cd inbox; LC_ALL=C ls -A | sed s/^0*0/0/ | tr '[:space:]' ,>>"),
        "0.csv,a__$(b),attachment,attachment-2,attachment-3,x,x-2,");
}

static void a_picture_is_fetched_once_and_held_only_for_a_run_with_no_box(void **state) {
    static const char picture[] = "[{\"name\": \"a.png\", \"remote\": {\"bytes\": 5000}}]";
    host_fixture *self = *state;
    open_unsteady(self, 0);
    expect_text_holds(send_files(self, picture, "<<run wc -c inbox/a.png>>"), "5000 inbox/a.png");
    assert_int_equal(fetches, 1);
    assert_int_equal(inline_pictures, 0);

    cubby_object_set_take(self->config, "box-allowed-senders", CUBBY_ARRAY_OF(cubby_string("7")));
    expect_text_holds(send_files(self, picture, "<<run wc -c inbox/a-2.png>>"),
                      "5000 inbox/a-2.png");
    assert_int_equal(fetches, 2);
    assert_int_equal(inline_pictures, 1);

    /* A turn gives its share back, or the ninth of these would find none. */
    cubby_object_set_take(self->config, "box-enabled", cubby_bool(false));
    for (int i = 0; i < 10; i++) {
        send_files(self, "[{\"name\": \"a.png\", \"remote\": {\"bytes\": 2000000}}]", "<<say ok>>");
    }
    assert_int_equal(inline_pictures, 11);
}

static void only_a_few_turns_with_pictures_begin_at_once(void **state) {
    host_fixture *self = *state;
    CUBBY_AUTO_VALUE cubby_value *picture =
        parsed("[{\"name\": \"a.png\", \"remote\": {\"bytes\": 1000}}]");
    enum {
        CHATS = 110
    };
    char ids[CHATS][8];
    cubby_object_set_take(self->config, "box-enabled", cubby_bool(false));
    self->holding = true;
    open_unsteady(self, 0);
    int64_t began_ms = cubby_now_ms();
    for (size_t i = 0; i < CHATS; i++) {
        snprintf(ids[i], sizeof ids[i], "g%zu", i);
        chat_name group = {"one", ids[i], .group = true};
        if (i % 2) {
            GIVE(self, "", group, .attachments = picture, .overheard = true);
        }
        GIVE(self, "<<hold seen>>", group, .attachments = i % 2 ? NULL : picture);
    }
    EVENTUALLY(self->held >= 6);

    /* One that turns out to have a picture waits too, and can be stopped. */
    const chat_name late = {"one", "late"};
    GIVE(self, "<<hold never>>", late, .reply_to = "old");
    EVENTUALLY(looked_up);
    host_chat_stop(self->host, &late);
    host_fixture_settle(self, late);

    /* The others hold up no words, not even in their own group. A turn keeps its place for 20 s. */
    assert_string_equal(host_fixture_ask(self, PERSON, "<<say words>>"), "words");
    GIVE(self, "<<say words>>", {"one", ids[CHATS - 1], .group = true}, .sender = "other");
    EVENTUALLY(memory_count(&self->one, "send", ids[CHATS - 1]) == 1);
    assert_true(fetches == 6 || cubby_now_ms() - began_ms >= 20000);
    self->holding = false;
    for (size_t i = 0; i < CUBBY_COUNT(ids); i++) {
        EVENTUALLY(strstr(memory_said(&self->one, ids[i]), "seen"));
    }
}

static void turns_with_files_leave_room_for_words(void **state) {
    host_fixture *self = *state;
    CUBBY_AUTO_VALUE cubby_value *file = parsed("[{\"name\": \"f\", \"remote\": {\"bytes\": 0}}]");
    cubby_object_set_take(self->config, "box-enabled", cubby_bool(false));
    self->holding = true;
    open_unsteady(self, 0);
    for (int i = 0; i < 100; i++) {
        char id[16];
        snprintf(id, sizeof id, "c%d", i);
        GIVE(self, "<<hold seen>>", {i % 2 ? "one" : "two", id}, .attachments = file);
    }
    assert_string_equal(host_fixture_ask(self, PERSON, "<<say words>>"), "words");
}

static void gathered_messages_get_one_turn_or_one_notice_across_restarts(void **state) {
    host_fixture *self = *state;
    CUBBY_AUTO_VALUE cubby_value *file =
        parsed("[{\"name\": \"f\", \"remote\": {\"bytes\": 1000}}]");
    self->options.gather_ms = 600000;
    self->holding = true;
    open_unsteady(self, 0);
    GIVE(self, "", PERSON, "1", .attachments = file);
    host_fixture_close(self);
    host_fixture_open(self);
    GIVE(self, "", PERSON, "1", .attachments = file);
    GIVE(self, "", PERSON, "2", .attachments = file);
    assert_int_equal(self->asked + fetches, 0);
    GIVE(self, "<<hold it>>", PERSON, "3");
    EVENTUALLY(self->held == 1);
    assert_int_equal(fetches, 2);
    host_fixture_close(self);
    host_fixture_open(self);
    host_fixture_settle(self, PERSON);
    assert_string_equal(memory_said(&self->one, "7"),
                        "Cubby was stopped before it answered the file \"f\" and 2 more of your "
                        "messages. Some of the work may have been done, so it was not run again.");
    assert_int_equal(host_fixture_number(self, "SELECT count(*) FROM inbox WHERE state = 'done'"),
                     3);
}

static void a_file_alone_gets_its_turn_after_the_wait(void **state) {
    host_fixture *self = *state;
    self->options.gather_ms = 50;
    open_unsteady(self, 0);
    assert_string_equal(send_files(self, "[{\"name\": \"f\", \"remote\": {\"bytes\": 0}}]", ""),
                        "nothing");
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, host_fixture_setup, host_fixture_teardown)
    const struct CMUnitTest tests[] = {
        TEST(each_file_arrives_whole_or_its_user_is_told_why_not),
        cmocka_unit_test(a_trickle_is_given_up_for_good),
        TEST(any_name_gives_a_file_in_the_inbox),
        TEST(a_picture_is_fetched_once_and_held_only_for_a_run_with_no_box),
        TEST(only_a_few_turns_with_pictures_begin_at_once),
        TEST(turns_with_files_leave_room_for_words),
        TEST(gathered_messages_get_one_turn_or_one_notice_across_restarts),
        TEST(a_file_alone_gets_its_turn_after_the_wait),
    };
    setenv("CUBBY_LOG", "error", 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
