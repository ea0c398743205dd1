/* What the host does when a platform refuses a reply, loses a draft's answer, or limits its rate.
 */
#include "tests/unit/support/expect.h"
#include "tests/unit/support/host_fixture.h"
#include "tools/host/internal.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static const chat_name CHAT = {"one", "editable"}, OTHER = {"one", "other"};
static platform changed;

/* The first account's platform, to be changed before the host opens. */
static platform *own_platform(host_fixture *self) {
    changed = memory_platform;
    self->accounts[0].platform = &changed;
    return &changed;
}

static const char *member_of(host_fixture *self, const char *call, size_t index, const char *name) {
    static char text[MEMORY_MAX_TEXT + 1];
    CUBBY_AUTO_VALUE cubby_value *calls = memory_calls(&self->one, call, CHAT.id);
    snprintf(text, sizeof text, "%s", cubby_get_string(cubby_at(calls, index), name, "(none)"));
    return text;
}

static void settle(host_fixture *self) {
    host_fixture_settle(self, CHAT);
    EVENTUALLY(host_fixture_number(self, "SELECT count(*) FROM outbox") == 0);
}

/* Gives the chat an answer, with no turn. */
static void answer(host_fixture *self, chat_name name, const char *text) {
    AUTO_CHAT chat *held = NULL;
    assert_int_equal(chat_hold(self->host, &name, &held, NULL), 0);
    CUBBY_AUTO_VALUE cubby_value *replies =
        replies_of(held, REPLY_ANSWER, NULL, NULL, cubby_text_of(text));
    chat_finish(held, NULL, replies);
}

static bool has_markup(const platform_reply *reply) {
    return reply->markup != NULL;
}

static void refused_markup_arrives_as_plain_text_with_its_addresses(void **state) {
    host_fixture *self = *state;
    own_platform(self)->limits.markup = MARKUP_SPANS;
    host_fixture_open(self);
    memory_set_outage(&self->one, (outage){CHAT.id, CUBBY_INVALID, .only = has_markup});
    answer(self, CHAT, "**See** [this](https://example.org).");
    settle(self);
    assert_string_equal(memory_said(&self->one, CHAT.id), "See this.\nhttps://example.org");
    assert_int_equal(memory_count(&self->one, "failed", CHAT.id), 1);
}

static void a_notice_is_not_markdown_and_mentions_nobody(void **state) {
    host_fixture *self = *state;
    own_platform(self)->limits.markup = MARKUP_SPANS;
    host_fixture_open(self);
    AUTO_CHAT chat *held = NULL;
    assert_int_equal(chat_hold(self->host, &CHAT, &held, NULL), 0);
    CUBBY_AUTO_VALUE cubby_value *replies =
        replies_of(held, REPLY_NOTICE, NULL, NULL, cubby_text_of("*a* @admin"));
    assert_string_equal(cubby_get_string(cubby_at(replies, 0), "text", ""), "*a* @admin");
    assert_string_equal(cubby_get_string(cubby_at(replies, 0), "markup", ""),
                        "[{\"kind\":\"code\",\"offset\":4,\"length\":6}]");
}

static bool is_long(const platform_reply *reply) {
    return reply->text.size > 150;
}

static bool has_b(const platform_reply *reply) {
    return is_long(reply) || reply->text.data[0] == 'b';
}

static void text_that_is_too_large_arrives_in_smaller_pieces_across_a_restart(void **state) {
    host_fixture *self = *state;
    host_fixture_open(self);
    CUBBY_AUTO_VALUE cubby_value *text = cubby_string_printf("a%0120d b%0120d c%0120d", 1, 2, 3);
    CUBBY_AUTO_VALUE cubby_value *cut = cubby_string_printf("a%0120d|b%0120d|c%0120d", 1, 2, 3);
    memory_set_outage(&self->one, (outage){CHAT.id, CUBBY_TOO_LARGE, .only = is_long});
    answer(self, CHAT, cubby_as_text(text).data);
    settle(self);
    assert_string_equal(memory_said(&self->one, CHAT.id), cubby_as_text(cut).data);

    memory_set_outage(&self->one, (outage){OTHER.id, CUBBY_UNAVAILABLE});
    answer(self, OTHER, cubby_as_text(text).data);
    host_fixture_close(self);
    host_fixture_number(self, "UPDATE outbox SET max_text = 150");
    memory_set_outage(&self->one,
                      (outage){OTHER.id, CUBBY_TIMED_OUT, .arrives = true, .only = has_b});
    host_fixture_open(self);
    EVENTUALLY(memory_count(&self->one, "send", OTHER.id) >= 2);
    host_fixture_close(self);
    memory_set_outage(&self->one, (outage){0});
    host_fixture_open(self);
    settle(self);
    assert_string_equal(memory_said(&self->one, OTHER.id), cubby_as_text(cut).data);
}

static void an_answer_of_too_many_pieces_is_a_file_or_else_all_its_pieces(void **state) {
    host_fixture *self = *state;
    host_fixture_open(self);
    CUBBY_AUTO_VALUE cubby_value *text = cubby_string_printf("%08400dend", 0);
    answer(self, CHAT, cubby_as_text(text).data);
    settle(self);
    assert_int_equal(memory_count(&self->one, "send", CHAT.id), 3);
    CUBBY_AUTO_VALUE cubby_value *file = cubby_string_printf("|answer.md:%08400dend", 0);
    expect_text_holds(memory_said(&self->one, CHAT.id), cubby_as_text(file).data);

    memory_set_outage(&self->one, (outage){OTHER.id, CUBBY_INVALID, .only_files = true});
    answer(self, OTHER, cubby_as_text(text).data);
    settle(self);
    assert_int_equal(memory_count(&self->one, "send", OTHER.id), 2 + 22);
    assert_true(cubby_text_ends_with(cubby_text_of(memory_said(&self->one, OTHER.id)), "0|end"));
}

static void begin_draft(host_fixture *self) {
    host_fixture_open(self);
    self->holding = true;
    GIVE(self, "<<stream>>", CHAT);
    EVENTUALLY(memory_count(&self->one, "draft", CHAT.id) > 0);
}

static void expect_new_answer_and_no_draft(host_fixture *self, const char *said) {
    self->holding = false;
    settle(self);
    assert_string_equal(memory_said(&self->one, CHAT.id), said);
    assert_int_equal(memory_count(&self->one, "edit", CHAT.id), 0);
    assert_int_equal(memory_count(&self->one, "remove", CHAT.id), 1);
    assert_string_equal(member_of(self, "remove", 0, "replaces"), "draft-1");
}

static bool is_draft(const platform_reply *reply) {
    return reply->draft && !reply->repeated;
}

static void a_draft_with_an_unknown_result_is_found_by_its_key_and_removed(void **state) {
    host_fixture *self = *state;
    memory_set_outage(&self->one,
                      (outage){CHAT.id, CUBBY_TIMED_OUT, .arrives = true, .only = is_draft});
    begin_draft(self);
    expect_new_answer_and_no_draft(self, "one two three");
    char key[REPLY_KEY_SIZE];
    snprintf(key, sizeof key, "%.24s", member_of(self, "draft", 0, "key"));
    assert_int_equal(strlen(key), 24);
    assert_string_equal(member_of(self, "draft", 1, "key"), key);
}

static void an_answer_does_not_replace_a_draft_that_has_messages_below_it(void **state) {
    host_fixture *self = *state;
    begin_draft(self);
    GIVE(self, "/now", CHAT);
    EVENTUALLY(memory_count(&self->one, "send", CHAT.id) == 1);
    expect_new_answer_and_no_draft(self, "/now|one two three");
}

static bool finishes_draft(const platform_reply *reply) {
    return reply->replaces && !reply->draft && !reply->quiet;
}

static void an_answer_whose_edit_is_refused_is_a_new_message(void **state) {
    host_fixture *self = *state;
    memory_set_outage(&self->one, (outage){CHAT.id, CUBBY_INVALID, .only = finishes_draft});
    begin_draft(self);
    expect_new_answer_and_no_draft(self, "one two three");
}

static void a_draft_that_cannot_be_removed_is_closed_after_a_restart(void **state) {
    host_fixture *self = *state;
    own_platform(self)->remove = NULL;
    begin_draft(self);
    host_fixture_close(self);
    host_fixture_open(self);
    settle(self);
    expect_text_holds(memory_said(&self->one, CHAT.id), "Cubby was stopped before it answered");
    assert_string_equal(member_of(self, "edit", 0, "text"), "This message is out of date.");
    assert_string_equal(member_of(self, "edit", 0, "replaces"), "draft-1");
}

static void typing_stops_while_a_reply_waits_for_another_try(void **state) {
    host_fixture *self = *state;
    own_platform(self)->limits.typing_interval_ms = 0;
    changed.edit = NULL;
    host_fixture_open(self);
    memory_set_outage(&self->one, (outage){CHAT.id, CUBBY_BUSY, .retry_after_ms = 3600000});
    self->holding = true;
    GIVE(self, "<<hold late>>", CHAT);
    EVENTUALLY(memory_count(&self->one, "typing", CHAT.id) == 1);
    self->holding = false;
    EVENTUALLY(strcmp(member_of(self, "typing", 1, "text"), "off") == 0);

    /* The wait is this chat's alone. */
    GIVE(self, "<<say fine>>", OTHER);
    EVENTUALLY(memory_count(&self->one, "send", OTHER.id) == 1);
    assert_int_equal(memory_count(&self->one, "failed", CHAT.id), 1);
}

/* The intervals are hours, so that the time that the test takes does not count. */
static void drafts_leave_half_of_a_burst_and_a_wait_puts_chats_in_line(void **state) {
    host_fixture *self = *state;
    const int64_t hour = 3600000;
    own_platform(self)->limits.account_rate = (platform_rate){10, hour};
    changed.limits.group_rate = (platform_rate){2, hour};
    changed.limits.shares_rate = true;
    host_fixture_open(self);
    AUTO_CHAT chat *one = NULL, *other = NULL, *group = NULL, *topic = NULL;
    chat_hold(self->host, &CHAT, &one, NULL);
    chat_hold(self->host, &OTHER, &other, NULL);
    chat_hold(self->host, &(chat_name){"one", "group", NULL, true}, &group, NULL);
    chat_hold(self->host, &(chat_name){"one", "group", "topic", true}, &topic, NULL);

    assert_true(rate_claim_draft(group));
    assert_false(rate_claim_draft(topic));
    rate_count(topic);
    assert_true(rate_claim_reply(group) <= cubby_now_ms());
    group->sender.in_a_row = true;
    assert_true(rate_claim_reply(group) > cubby_now_ms() + hour / 2);

    int drafts = 0;
    while (rate_claim_draft(one)) {
        drafts++;
    }
    assert_int_equal(drafts, 5 - 2);
    assert_true(rate_claim_reply(other) <= cubby_now_ms());

    one->sender.in_a_row = true;
    rate_hold(one, hour);
    int64_t flooding = rate_claim_reply(one), first = rate_claim_reply(other);
    int64_t second = rate_claim_reply(topic);
    assert_true(cubby_now_ms() + hour / 2 < first && first < second && second < flooding);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, host_fixture_setup, host_fixture_teardown)
    const struct CMUnitTest tests[] = {
        TEST(refused_markup_arrives_as_plain_text_with_its_addresses),
        TEST(a_notice_is_not_markdown_and_mentions_nobody),
        TEST(text_that_is_too_large_arrives_in_smaller_pieces_across_a_restart),
        TEST(an_answer_of_too_many_pieces_is_a_file_or_else_all_its_pieces),
        TEST(a_draft_with_an_unknown_result_is_found_by_its_key_and_removed),
        TEST(an_answer_does_not_replace_a_draft_that_has_messages_below_it),
        TEST(an_answer_whose_edit_is_refused_is_a_new_message),
        TEST(a_draft_that_cannot_be_removed_is_closed_after_a_restart),
        TEST(typing_stops_while_a_reply_waits_for_another_try),
        TEST(drafts_leave_half_of_a_burst_and_a_wait_puts_chats_in_line),
    };
    setenv("CUBBY_LOG", "error", 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
