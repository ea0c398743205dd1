/* The rules of access in a host: what is a command, an answer or a stop, and whose it is. */
#include "tests/unit/support/expect.h"
#include "tests/unit/support/host_fixture.h"
#include "tools/bot/access/roster.h"
#include "tools/host/internal.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static const chat_name GROUP = {"one", "room", .group = true}, ADMIN = {"one", "admin"};

static access_rules *rules;
static cubby_value *admins, *allow;

static host_route route(void *user, const host_message *message) {
    (void)user;
    return access_route(rules, message);
}

static int run_command(void *user, host *host, const host_message *message, cubby_value **reply,
                       cubby_error *error) {
    (void)user;
    return access_run_command(rules, host, message, reply, error);
}

static bool may_talk(void *user, const chat_name *chat, const char *sender) {
    (void)user;
    return access_may_talk(rules, chat, sender);
}

/* Each question's id is "question". */
static int send_reply(void *user, const platform_reply *reply, platform_receipt *receipt,
                      cubby_wait wait, cubby_error *error) {
    snprintf(receipt->message_id, sizeof receipt->message_id, "%s",
             reply->kind == REPLY_QUESTION ? "question" : reply->key);
    return memory_platform.send(user, reply, receipt, wait, error);
}

/* The account "two" has no admin, and is open to all. */
static int set_up(void **state) {
    static access_account accounts[2];
    static platform numbering;
    static cubby_value *everybody;
    host_fixture_setup(state);
    host_fixture *self = *state;
    admins = admins ?: CUBBY_ARRAY_OF(cubby_string("admin"));
    allow = allow ?: CUBBY_ARRAY_OF(cubby_string("a"), cubby_string("b"));
    everybody = everybody ?: CUBBY_ARRAY_OF(cubby_string("*"));
    accounts[0] = (access_account){"one", admins, allow};
    accounts[1] = (access_account){"two", NULL, everybody};
    numbering = memory_platform;
    numbering.send = send_reply;
    self->accounts[0].platform = &numbering;
    self->options.policy.route = route;
    self->options.policy.run_command = run_command;
    self->options.policy.may_talk = may_talk;
    return access_open(self->folder, accounts, CUBBY_COUNT(accounts), &rules, NULL)
               ?: access_offer_codes(rules, NULL);
}

static int tear_down(void **state) {
    access_stop(rules);
    host_fixture_close(*state);
    access_close(rules);
    return host_fixture_teardown(state);
}

static void only_our_own_commands_need_no_mention(void **state) {
    (void)state;
    static const struct {
        const char *sender, *text;
        host_route wanted;
    } cases[] = {
        {"a", "/help", HOST_COMMAND_NOW},
        {"a", " /NEW\r\n", HOST_COMMAND_QUEUED},
        {"a", "/files\u3000图片", HOST_COMMAND_NOW},
        {"a", "//usage", HOST_COMMAND_NOW},
        {"a", "/stop", HOST_COMMAND_AT_ONCE},
        {"a", "/help me", HOST_TO_AGENT},
        {"a", "/help@other_bot", HOST_TO_AGENT},
        {"a", "/filesystem", HOST_TO_AGENT},
        {"a", "try /help", HOST_TO_AGENT},
        {"a", "/start", HOST_TO_AGENT},
        {"a", "/allow", HOST_TO_AGENT},
        {"admin", "/allow\u00A0c", HOST_COMMAND_AT_ONCE},
        {"a", "BCDF-GHJK-LMNP-QRST", HOST_TO_AGENT},
        {"c", "/help", HOST_IGNORED},
        {"c", "hello", HOST_IGNORED},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        host_message message = {GROUP, .sender = cases[i].sender,
                                .text = cubby_text_of(cases[i].text), .overheard = true};
        if (access_route(rules, &message) != cases[i].wanted) {
            fail_msg("\"%s\" from %s went elsewhere", cases[i].text, cases[i].sender);
        }
    }
}

static void a_stranger_and_a_mistyped_code_leave_no_words_behind(void **state) {
    host_fixture *self = *state;
    const chat_name stranger = {"one", "c"};
    host_fixture_open(self);
    GIVE(self, "", stranger, "first", .unreadable = "I cannot read that.");
    for (int i = 0; i < 100; i++) {
        char id[16];
        snprintf(id, sizeof id, "%d", i);
        GIVE(self, "hello", stranger, id);
    }
    host_fixture_settle(self, stranger);
    expect_text_holds(memory_said(&self->one, "c"), "I cannot read that.\nThis bot is private.");
    assert_int_equal(host_fixture_number(self, "SELECT count(*) FROM inbox"), 1);
    expect_text_holds(host_fixture_ask(self, (chat_name){"two", "c"}, "It is BCDF-GHJK-LMNP-QRST"),
                      "That code is wrong");
    assert_int_equal(self->asked, 0);

    CUBBY_AUTO_VALUE cubby_value *pieces =
        CUBBY_ARRAY_OF(cubby_string("/allow "), CUBBY_OBJECT_OF({"mention", cubby_string("c")}));
    GIVE(self, "/allow Their Name", GROUP, .sender = "admin", .pieces = pieces);
    assert_string_equal(host_fixture_ask(self, stranger, "<<say in>>"), "in");

    /* As a reply, it may be meant for one person. */
    GIVE(self, "/allow", GROUP, .sender = "admin", .reply_to = "a stranger's message");
    assert_false(access_may_talk(rules, &GROUP, "d"));
}

static void whoever_was_given_a_code_is_told_once_they_are_in(void **state) {
    host_fixture *self = *state;
    static const char *const ids[] = {"c", "d", "e"};
    host_fixture_open(self);
    for (size_t i = 0; i < CUBBY_COUNT(ids); i++) {
        expect_text_holds(host_fixture_ask(self, (chat_name){"one", ids[i]}, "hello"), "private");
    }
    GIVE(self, "/deny c", ADMIN);
    GIVE(self, "/allow d", ADMIN);
    GIVE(self, "/allow d", ADMIN);
    EVENTUALLY(strstr(memory_said(&self->one, "d"), "|An admin has let you in."));

    /* As `cubby bot allow` does it. */
    AUTO_DATABASE database *tables = NULL;
    CUBBY_AUTO_BUFFER cubby_buffer said = cubby_buffer_init(1000);
    assert_int_equal(host_open_database(self->folder, &tables, NULL), 0);
    assert_int_equal(roster_change(&(roster){tables, &(access_account){"one"}},
                                   (roster_order){"e", STANDING_ALLOWED, true}, &said, NULL),
                     0);
    EVENTUALLY(strstr(memory_said(&self->one, "e"), "|An admin has let you in."));
    assert_int_equal(memory_count(&self->one, "send", "c"), 1);
    assert_int_equal(memory_count(&self->one, "send", "d"), 2);
}

static void what_somebody_said_before_they_were_shut_out_reaches_no_model(void **state) {
    host_fixture *self = *state;
    CUBBY_AUTO_VALUE cubby_value *file = CUBBY_ARRAY_OF(
        CUBBY_OBJECT_OF({"name", cubby_string("secret-file")}, {"remote", cubby_int(10)}));
    host_fixture_open(self);
    GIVE(self, "secret-words", GROUP, .sender = "b", .overheard = true);
    GIVE(self, "", GROUP, .sender = "b", .attachments = file, .overheard = true);
    GIVE(self, "secret-kept", GROUP, .sender = "admin", .overheard = true);
    GIVE(self, "/deny b", ADMIN);
    static const char *const orders[] = {"<<recall words>>", "<<recall file>>", "<<recall kept>>"};
    for (size_t i = 0; i < CUBBY_COUNT(orders); i++) {
        GIVE(self, orders[i], GROUP, .sender = "a");
        host_fixture_settle(self, GROUP);
    }
    assert_string_equal(memory_said(&self->one, "room"), "blank|blank|knows");
}

static void await_question(host_fixture *self) {
    EVENTUALLY(host_chat_status(self->host, &GROUP).question[0]);
    EVENTUALLY(host_fixture_number(self, "SELECT count(*) FROM outbox") == 0);
}

static void talk_in_a_group_is_no_answer_unless_it_is_meant_as_one(void **state) {
    static const struct {
        const char *sender, *text;
        answer_kind wanted;
        bool overheard;
        const char *reply_to;
    } cases[] = {
        {"a", "Yes.", ANSWER_YES, true},
        {"a", "NO", ANSWER_NO, true},
        {"a", "ok", ANSWER_NONE, true},
        {"a", "y", ANSWER_NONE, true},
        {"a", "yes, at noon", ANSWER_NONE, true},
        {"a", "yes", ANSWER_NONE, true, "another message"},
        {"a", "ok", ANSWER_YES, true, "question"},
        {"a", "好。", ANSWER_YES},
        {"a", "不好", ANSWER_OTHER},
        {"a", "yes, but not that file", ANSWER_OTHER},
        {"a", "/files", ANSWER_NONE},
        {"a", "/Stop", ANSWER_NONE},
        {"admin", "yes", ANSWER_NONE, true},
        {"admin", "yes", ANSWER_NONE, true, "another message"},
        {"admin", "yes", ANSWER_YES, true, "question"},
        {"admin", "no", ANSWER_NO},
        {"admin", "What is that?", ANSWER_NONE},
        {"b", "yes", ANSWER_NONE, false, "question"},
        {"c", "yes", ANSWER_NONE, false, "question"},
    };
    host_fixture *self = *state;
    self->options.confirm = true;
    host_fixture_open(self);
    GIVE(self, "<<run touch made>>", GROUP, .sender = "a");
    await_question(self);
    AUTO_CHAT chat *group = NULL;
    assert_int_equal(chat_hold(self->host, &GROUP, &group, NULL), 0);
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        host_message message = {GROUP, .sender = cases[i].sender,
                                .text = cubby_text_of(cases[i].text),
                                .overheard = cases[i].overheard, .reply_to = cases[i].reply_to};
        if (question_judge(group, &message).kind != cases[i].wanted) {
            fail_msg("case %zu, \"%s\", was taken for something else", i, cases[i].text);
        }
    }

    /* Other words refuse, and reach the model. */
    GIVE(self, "<<say something else>>", GROUP, .sender = "a");
    host_fixture_settle(self, GROUP);
    expect_text_holds(memory_said(&self->one, "room"), "|something else");

    /* Neither the button nor the words of an asker who has been let out count. */
    GIVE(self, "<<run touch made>>", GROUP, .sender = "a");
    await_question(self);
    chat_status open = host_chat_status(self->host, &GROUP);
    GIVE(self, "/deny a", ADMIN);
    GIVE(self, "yes", GROUP, .sender = "a", .answers = open.question);
    GIVE(self, "yes", GROUP, .sender = "a");
    host_fixture_settle(self, GROUP);
    GIVE(self, "/files", GROUP, .sender = "b");
    host_fixture_settle(self, GROUP);
    assert_true(cubby_text_ends_with(cubby_text_of(memory_said(&self->one, "room")), "no files."));
}

static void a_reply_may_overtake_the_questions_receipt(void **state) {
    host_fixture *self = *state;
    self->options.confirm = true;
    host_fixture_open(self);
    static const char *const replied_to[] = {"another message", "question"};
    for (size_t i = 0; i < CUBBY_COUNT(replied_to); i++) {
        memory_set_outage(&self->one, (outage){"room", CUBBY_UNAVAILABLE, .hangs = true});
        GIVE(self, i ? "<<run touch agreed>>" : "<<run touch refused>>", GROUP, .sender = "a");
        EVENTUALLY(host_chat_status(self->host, &GROUP).question[0]);
        GIVE(self, "yes", GROUP, .sender = "a", .reply_to = replied_to[i]);
        memory_set_outage(&self->one, (outage){0});
        if (i == 0) {
            await_question(self);
            GIVE(self, "no", GROUP, .sender = "a");
        }
        host_fixture_settle(self, GROUP);
    }
    GIVE(self, "/files", GROUP, .sender = "a");
    host_fixture_settle(self, GROUP);
    const char *said = memory_said(&self->one, "room");
    expect_text_holds(said, "/workspace/agreed");
    assert_null(strstr(said, "/workspace/refused"));
}

static void a_yes_from_before_the_question_approves_nothing(void **state) {
    host_fixture *self = *state;
    int64_t long_ago = cubby_epoch_ms() - 3600000;
    self->options.confirm = true;
    host_fixture_open(self);
    GIVE(self, "<<run touch made>>", GROUP, .sender = "a", .sent_at_ms = long_ago);
    await_question(self);
    AUTO_CHAT chat *group = NULL;
    assert_int_equal(chat_hold(self->host, &GROUP, &group, NULL), 0);
    host_message yes = {GROUP, .sender = "a", .text = cubby_text_of("yes")};
    yes.sent_at_ms = long_ago - 5000;
    assert_int_equal(question_judge(group, &yes).kind, ANSWER_NONE);

    /* The platform's clock may just be behind. */
    yes.sent_at_ms = long_ago + 600000;
    assert_int_equal(question_judge(group, &yes).kind, ANSWER_YES);
}

static void a_stop_that_comes_again_stops_nothing(void **state) {
    host_fixture *self = *state;
    host_fixture_open(self);
    GIVE(self, "/stop", ADMIN, "stop");
    self->holding = true;
    GIVE(self, "<<hold answered>>", ADMIN);
    GIVE(self, "/stop", ADMIN, "stop");
    self->holding = false;
    host_fixture_settle(self, ADMIN);
    assert_string_equal(memory_said(&self->one, "admin"), "There is nothing to stop.|answered");
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(only_our_own_commands_need_no_mention),
        TEST(a_stranger_and_a_mistyped_code_leave_no_words_behind),
        TEST(whoever_was_given_a_code_is_told_once_they_are_in),
        TEST(what_somebody_said_before_they_were_shut_out_reaches_no_model),
        TEST(a_yes_from_before_the_question_approves_nothing),
        TEST(talk_in_a_group_is_no_answer_unless_it_is_meant_as_one),
        TEST(a_reply_may_overtake_the_questions_receipt),
        TEST(a_stop_that_comes_again_stops_nothing),
    };
    setenv("CUBBY_LOG", "warning", 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
