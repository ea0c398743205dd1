/* What a group's talk costs and keeps, replies whose original must be looked up, and messages that
 * cannot be read. */
#include "tests/unit/support/expect.h"
#include "tests/unit/support/host_fixture.h"

#include <cubby/encoding.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static const chat_name GROUP = {"one", "room", .group = true};
static platform with_history;
static char input[1 << 16]; /* The last turn's, as JSON. */
static int64_t written_at;

/* A sent message's id is its text. */
static int send_with_id(void *user, const platform_reply *reply, platform_receipt *receipt,
                        cubby_wait wait, cubby_error *error) {
    CUBBY_TRY(memory_platform.send(user, reply, receipt, wait, error));
    snprintf(receipt->message_id, sizeof receipt->message_id, "%.*s", (int)reply->text.size,
             reply->text.data);
    return 0;
}

static int look_up(void *user, const chat_name *chat, const char *id, cubby_value **message,
                   cubby_wait wait, cubby_error *error) {
    (void)user, (void)chat, (void)wait;
    if (strcmp(id, "old") != 0) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "there is no such message");
    }
    cubby_value *file =
        CUBBY_OBJECT_OF({"name", cubby_string("old.txt")}, {"remote", cubby_int(3000)});
    *message =
        CUBBY_OBJECT_OF({"text", cubby_string("last year's")}, {"sender", cubby_string("left")},
                        {"attachments", CUBBY_ARRAY_OF(file)});
    return 0;
}

static void observe(void *user, host_turn *turn, const char *kind, const cubby_value *record) {
    (void)user, (void)turn;
    if (strcmp(kind, "context") == 0) {
        CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(cubby_get(record, "input"));
        snprintf(input, sizeof input, "%s", cubby_as_text(json).data);
        written_at = cubby_as_int(cubby_get_path(record, "metadata.written_at"), 0);
    }
}

static host_fixture *open_group(void **state) {
    host_fixture *self = *state;
    with_history = memory_platform;
    with_history.send = send_with_id;
    with_history.look_up = look_up;
    self->accounts[0].platform = &with_history;
    self->options.observe = observe;
    host_fixture_open(self);
    return self;
}

static int64_t rows(host_fixture *self) {
    return host_fixture_number(self, "SELECT count(*) FROM talk");
}

static void talk_is_bounded_in_count_bytes_and_age(void **state) {
    host_fixture *self = open_group(state);
    CUBBY_AUTO_VALUE cubby_value *file = CUBBY_ARRAY_OF(
        CUBBY_OBJECT_OF({"name", cubby_string("early.csv")}, {"remote", cubby_int(1000)}));
    GIVE(self, "", GROUP, "file", .sender = "poster", .attachments = file, .overheard = true);
    for (int i = 0; i < 300; i++) {
        CUBBY_AUTO_VALUE cubby_value *id = cubby_string_printf("line-%d.", i);
        const char *text = cubby_as_text(id).data;
        GIVE(self, text, GROUP, text, .sender = "member", .overheard = true);
        GIVE(self, text, GROUP, text, .sender = "member", .overheard = true);
        GIVE(self, "unheard", GROUP, .sender = "stranger", .overheard = true);
    }
    assert_int_equal(rows(self), 201);
    assert_int_equal(host_fixture_number(self, "SELECT count(*) FROM inbox"), 0);
    assert_string_equal(host_fixture_ask(self, GROUP, "<<say ok>>"), "ok");
    expect_text_holds(input, "early.csv");
    expect_text_holds(input, "line-280.");
    assert_null(strstr(input, "line-279."));
    assert_null(strstr(input, "unheard"));
    assert_int_equal(self->asked, 1);
    assert_int_equal(memory_count(&self->one, "fetch", NULL), 0);

    CUBBY_AUTO_VALUE cubby_value *huge = cubby_string_printf("%01000000d", 0);
    const char *text = cubby_as_text(huge).data;
    for (int i = 0; i < 20; i++) {
        GIVE(self, text, GROUP, .sender = "member", .sender_name = text, .overheard = true,
             .album = text, .reply_to = text);
    }
    assert_in_range(
        host_fixture_number(self, "SELECT max(length(text) + length(sender_name) + "
                                  "length(ifnull(album, '') || ifnull(reply_to, ''))) FROM talk"),
        4000, 4300);
    host_fixture_ask(self, GROUP, "<<say ok>>");
    assert_in_range(strlen(input), 4000, 6500);

    GIVE(self, "stale", GROUP, .sender = "member", .overheard = true);
    host_fixture_number(self, "UPDATE talk SET at_ms = at_ms - 8 * 86400000");
    host_fixture_ask(self, GROUP, "<<say new>>");
    assert_null(strstr(input, "stale"));
    assert_int_equal(rows(self), 2);

    /* Each thread is a chat, and anybody can open one. */
    host_fixture_number(self,
                        "WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 21000)"
                        " INSERT INTO talk (launcher, account, chat, at_ms, kind, state, text)"
                        " SELECT i, 'one', i, 9e15, 'words', 'seen', '' FROM n");
    for (int i = 0; i < 256; i++) {
        GIVE(self, "more", GROUP, .sender = "member", .overheard = true);
    }
    assert_in_range(rows(self), 19000, 20000);
}

static void a_reply_that_outruns_the_receipt_still_gets_its_turn(void **state) {
    host_fixture *self = open_group(state);
    GIVE(self, "<<say second>>", GROUP, "2", .sender = "member", .overheard = true,
         .reply_to = "first");
    GIVE(self, "<<say never>>", GROUP, "3", .sender = "stranger", .overheard = true,
         .reply_to = "first");
    GIVE(self, "<<say first>>", GROUP, "1", .sender = "lead");
    EVENTUALLY(strcmp(memory_said(&self->one, "room"), "first|second") == 0);

    /* The id is the bot's only in that group. */
    const chat_name other = {"one", "other", .group = true};
    GIVE(self, "<<say never>>", other, "4", .sender = "member", .overheard = true,
         .reply_to = "first");
    assert_false(host_chat_status(self->host, &other).busy);
}

static void an_old_message_is_looked_up_and_its_file_attached(void **state) {
    host_fixture *self = open_group(state);
    GIVE(self, "<<run wc -c inbox/*>>", GROUP, .reply_to = "old");
    host_fixture_settle(self, GROUP);
    expect_text_holds(memory_said(&self->one, "room"), "3000 inbox/old.txt");
    expect_text_holds(input, "last year's\\n[File: old.txt]");
    GIVE(self, "<<say ok>>", GROUP, .reply_to = "deleted");
    host_fixture_settle(self, GROUP);
    expect_text_holds(input, "This message could not be read.");

    /* Only a thread's first turn is shown the message that it hangs on. */
    const chat_name thread = {"one", "room", "old", true};
    host_fixture_ask(self, thread, "<<say ok>>");
    expect_text_holds(input, "old.txt");
    host_fixture_ask(self, thread, "<<say ok>>");
    assert_null(strstr(input, "old.txt"));
}

static void after_downtime_messages_go_by_when_they_were_sent(void **state) {
    host_fixture *self = open_group(state);
    const int64_t hour_ms = 3600000, now = cubby_epoch_ms();
    CUBBY_AUTO_VALUE cubby_value *file = CUBBY_ARRAY_OF(
        CUBBY_OBJECT_OF({"name", cubby_string("early.csv")}, {"remote", cubby_int(1000)}));
    GIVE(self, "", GROUP, .attachments = file, .overheard = true, .sent_at_ms = now - 9 * hour_ms);
    GIVE(self, "", GROUP, .sent_at_ms = now - 5 * hour_ms);
    host_fixture_settle(self, GROUP);
    expect_text_holds(input, "9 hours");
    assert_int_equal(memory_count(&self->one, "fetch", NULL), 0);
    assert_int_equal(written_at, (now - 5 * hour_ms) / 1000);

    /* That bare call was too long ago for these words to be its question. */
    GIVE(self, "<<say never>>", GROUP, .overheard = true, .sent_at_ms = now - hour_ms);
    assert_false(host_chat_status(self->host, &GROUP).busy);
    GIVE(self, "<<say ok>>", GROUP, .sent_at_ms = now + hour_ms);
    host_fixture_settle(self, GROUP);
    assert_int_equal(written_at, 0);
}

static void a_run_of_unreadable_messages_gets_one_notice(void **state) {
    host_fixture *self = open_group(state);
    GIVE(self, "", GROUP, .sender = "stranger", .unreadable = "Never.");
    GIVE(self, "", GROUP, .overheard = true, .unreadable = "Never.");
    for (int i = 0; i < 50; i++) {
        GIVE(self, "", GROUP, .unreadable = "Locked.");
    }
    host_fixture_ask(self, GROUP, "<<say ok>>");
    GIVE(self, "", GROUP, .unreadable = "Locked.");
    GIVE(self, "", GROUP, .unreadable = "Locked.");
    host_fixture_settle(self, GROUP);
    assert_string_equal(memory_said(&self->one, "room"), "Locked.|ok|Locked.");
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, host_fixture_setup, host_fixture_teardown)
    const struct CMUnitTest tests[] = {
        TEST(talk_is_bounded_in_count_bytes_and_age),
        TEST(a_reply_that_outruns_the_receipt_still_gets_its_turn),
        TEST(an_old_message_is_looked_up_and_its_file_attached),
        TEST(after_downtime_messages_go_by_when_they_were_sent),
        TEST(a_run_of_unreadable_messages_gets_one_notice),
    };
    setenv("CUBBY_LOG", "error", 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
