/* The host's way in, from a platform in memory: who shares what, and who steers, waits and
 * confirms. */
#include "tests/unit/support/expect.h"
#include "tests/unit/support/host_fixture.h"

#include <dirent.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static const chat_name PERSON = {"one", "7"}, GROUP = {"one", "room", .group = true};

static void one_id_on_two_accounts_shares_nothing(void **state) {
    host_fixture *self = *state;
    const chat_name other = {"two", "7"}, group = {"one", "7", .group = true};
    host_fixture_open(self);
    host_fixture_ask(self, PERSON, "/remember secret-note");
    host_fixture_ask(self, PERSON, "secret-history <<run touch mine.txt>>");
    assert_string_equal(host_fixture_ask(self, PERSON, "<<recall history>>"), "knows");
    assert_string_equal(host_fixture_ask(self, PERSON, "<<recall note>>"), "knows");
    expect_text_holds(host_fixture_ask(self, PERSON, "/files"), "mine.txt");
    assert_string_equal(host_fixture_ask(self, other, "<<recall history>>"), "blank");
    assert_string_equal(host_fixture_ask(self, other, "<<recall note>>"), "blank");
    assert_string_equal(host_fixture_ask(self, group, "<<recall history>>"), "blank");
    expect_text_holds(host_fixture_ask(self, other, "<<run cat mine.txt>>"), "No such file");

    /* Not even under a reuse key that is the same for all. */
    cubby_object_set_take(self->config, "box-session-id-template", cubby_string("{global}"));
    host_fixture_ask(self, PERSON, "<<run touch global.txt>>");
    expect_text_holds(host_fixture_ask(self, other, "<<run cat global.txt>>"), "No such file");
    expect_text_holds(host_fixture_ask(self, PERSON, "/files"), "global.txt");
    assert_string_equal(host_fixture_ask(self, other, "/files"), "There are no files.");
    assert_int_equal(
        host_fixture_number(self,
                            "SELECT count(*) FROM state WHERE owner NOT GLOB '* *@[ot][nw][eo] *'"),
        0);
}

static void a_thread_has_its_own_conversation_and_its_groups_box(void **state) {
    host_fixture *self = *state;
    const chat_name thread = {"one", "room", "topic", true};
    host_fixture_open(self);
    host_fixture_ask(self, GROUP, "secret-history <<run echo shared > a.txt>>");
    size_t before = memory_count(&self->one, "send", "room");
    expect_text_holds(host_fixture_ask(self, thread, "/files"), "a.txt");
    assert_string_equal(host_fixture_ask(self, thread, "<<recall history>>"), "blank");
    host_fixture_ask(self, thread, "<<export /workspace/a.txt>>");
    expect_text_holds(memory_said(&self->one, "room"), "|a.txt:shared\n|");
    CUBBY_AUTO_VALUE cubby_value *sent = memory_calls(&self->one, "send", "room");
    for (size_t i = 0; i < cubby_count(sent); i++) {
        assert_string_equal(cubby_get_string(cubby_at(sent, i), "thread", ""),
                            i < before ? "" : "topic");
    }
}

static void ids_that_look_alike_share_nothing(void **state) {
    host_fixture *self = *state;
    static const chat_name chats[] = {
        {"one", "a"},   {"one", "A"},        {"one", "a "},           {"one", "a/"},
        {"one", "%61"}, {"one", "person_a"}, {"one", "two:person_a"}, {"two", "a"}};
    host_fixture_open(self);
    for (size_t i = 0; i < CUBBY_COUNT(chats); i++) {
        assert_string_equal(host_fixture_ask(self, chats[i], "<<recall history>>"), "blank");
        expect_text_holds(
            host_fixture_ask(self, chats[i], "secret-history <<run mkdir a && echo first>>"),
            "first");
    }
}

static const char *ask_as(host_fixture *self, const char *sender, const char *text) {
    GIVE(self, text, GROUP, .sender = sender);
    host_fixture_settle(self, GROUP);
    return strrchr(memory_said(&self->one, "room"), '|');
}

static void a_member_is_not_shown_the_files_of_anothers_box(void **state) {
    host_fixture *self = *state;
    cubby_object_set_take(self->config, "box-session-id-template",
                          cubby_string("{launcher_type}_{launcher_id}_{sender_id}"));
    host_fixture_open(self);
    ask_as(self, "b", "<<run touch of-b>>");
    ask_as(self, "a", "<<run touch of-a>>");
    expect_text_holds(ask_as(self, "a", "/files"), "of-a");
    expect_text_holds(ask_as(self, "b", "/files"), "of-b");
    assert_string_equal(ask_as(self, "c", "/files"), "|There are no files.");
}

static void a_member_who_may_not_use_the_box_is_not_shown_its_files(void **state) {
    host_fixture *self = *state;
    host_fixture_open(self);
    ask_as(self, "b", "<<run touch hidden>>");
    cubby_object_set_take(self->config, "box-allowed-senders",
                          CUBBY_ARRAY_OF(cubby_string("one:a"), cubby_string("two:c")));
    expect_text_holds(ask_as(self, "a", "/files"), "hidden");
    assert_string_equal(ask_as(self, "b", "/files"), "|/files: you may not use the box");
    assert_string_equal(ask_as(self, "c", "/files"), "|/files: you may not use the box");
}

static void its_own_sender_steers_a_turn_and_others_wait(void **state) {
    host_fixture *self = *state;
    host_fixture_open(self);
    self->holding = true;
    GIVE(self, "<<hold first>>", GROUP, "m1", .sender = "a");
    EVENTUALLY(self->held == 1);
    GIVE(self, "<<say for b>>", GROUP, "m2", .sender = "b");
    GIVE(self, "<<say steered>>", GROUP, "m3", .sender = "a");
    GIVE(self, "/later", GROUP, "m4", .sender = "a");
    GIVE(self, "<<say after>>", GROUP, "m5", .sender = "a");
    GIVE(self, "<<say never>>", GROUP, "m6", .sender = "stranger");
    GIVE(self, "/now", GROUP, "m7", .sender = "b");
    EVENTUALLY(memory_count(&self->one, "send", "room") == 1);
    self->holding = false;
    host_fixture_settle(self, GROUP);

    expect_text_holds(memory_said(&self->one, "room"), "first|steered|for b|/later|after");
    static const char *const addressed[][2] = {{"b", "m7"}, {"a", "m1"}, {"a", "m1"},
                                               {"b", "m2"}, {"a", "m4"}, {"a", "m5"}};
    CUBBY_AUTO_VALUE cubby_value *sent = memory_calls(&self->one, "send", "room");
    assert_int_equal(cubby_count(sent), CUBBY_COUNT(addressed));
    for (size_t i = 0; i < CUBBY_COUNT(addressed); i++) {
        assert_string_equal(cubby_get_string(cubby_at(sent, i), "asker", ""), addressed[i][0]);
        assert_string_equal(cubby_get_string(cubby_at(sent, i), "reply_to", ""), addressed[i][1]);
    }
    assert_int_equal(host_fixture_number(self, "SELECT count(*) FROM turns"), 3);
    assert_int_equal(host_fixture_number(self, "SELECT count(*) FROM inbox WHERE message IS NULL"),
                     6);
    assert_int_equal(host_fixture_number(self, "SELECT count(*) FROM inbox"), 6);
}

static chat_status await_question(host_fixture *self) {
    EVENTUALLY(host_chat_status(self->host, &GROUP).question[0]);
    EVENTUALLY(host_fixture_number(self, "SELECT count(*) FROM outbox") == 0);
    return host_chat_status(self->host, &GROUP);
}

static void only_the_asker_or_one_who_is_allowed_confirms(void **state) {
    host_fixture *self = *state;
    self->options.confirm = true;
    host_fixture_open(self);
    GIVE(self, "<<run touch refused>>", GROUP, .sender = "a");
    chat_status first = await_question(self);
    GIVE(self, "yes", GROUP, .sender = "b", .answers = first.question);
    GIVE(self, "yes", GROUP, .sender = "b");
    GIVE(self, "yes", {"two", "room", .group = true}, .sender = "a");
    GIVE(self, "<<say busy>>", GROUP, .sender = "admin");
    assert_string_equal(host_chat_status(self->host, &GROUP).question, first.question);
    GIVE(self, "no", GROUP, .sender = "a");
    host_fixture_settle(self, GROUP);
    expect_text_holds(memory_said(&self->one, "room"),
                      "  command: touch refused\nAllow this exec? Answer yes or no.|");

    GIVE(self, "<<run touch by-asker>>", GROUP, .sender = "a");
    await_question(self);
    GIVE(self, " Y ", GROUP, "answer", .sender = "a");
    host_fixture_settle(self, GROUP);

    /* Neither an old button nor a repeat of the old answer agrees to the next question. */
    GIVE(self, "<<run touch by-admin>>", GROUP, .sender = "a");
    chat_status third = await_question(self);
    GIVE(self, "yes", GROUP, .sender = "a", .answers = first.question);
    GIVE(self, " Y ", GROUP, "answer", .sender = "a");
    assert_string_equal(host_chat_status(self->host, &GROUP).question, third.question);
    GIVE(self, "yes", GROUP, .sender = "admin", .answers = third.question);
    host_fixture_settle(self, GROUP);
    const char *files = host_fixture_ask(self, GROUP, "/files");
    expect_text_holds(files, "by-asker");
    expect_text_holds(files, "by-admin");
    assert_null(strstr(files, "refused"));
}

static void a_question_that_was_not_shown_is_never_agreed_to(void **state) {
    host_fixture *self = *state;
    self->options.confirm = true;
    host_fixture_open(self);
    memory_set_outage(&self->one, (outage){"room", CUBBY_UNAVAILABLE, .hangs = true});
    GIVE(self, "<<run touch unseen>>", GROUP, .sender = "a");
    EVENTUALLY(memory_count(&self->one, "failed", "room") == 1);
    GIVE(self, "yes", GROUP, .sender = "a");
    assert_true(host_chat_status(self->host, &GROUP).question[0]);
    memory_set_outage(&self->one, (outage){0});
    await_question(self);
    GIVE(self, "no", GROUP, .sender = "a");
    host_fixture_settle(self, GROUP);

    /* One that the platform will never take is refused at once. */
    memory_set_outage(&self->one, (outage){"room", CUBBY_INVALID});
    GIVE(self, "<<run touch unseen>>", GROUP, .sender = "a");
    host_fixture_settle(self, GROUP);
    memory_set_outage(&self->one, (outage){0});
    assert_null(strstr(host_fixture_ask(self, GROUP, "/files"), "unseen"));
}

static void a_message_that_comes_again_gets_one_turn(void **state) {
    host_fixture *self = *state;
    const chat_name other = {"one", "8"};
    const host_message feed[] = {{PERSON, "1", "c1", .text = cubby_text_of("<<say first>>")},
                                 {other, "1", "c2", .text = cubby_text_of("<<say second>>")},
                                 {other, "2", "c3", .sender = "stranger"}};
    self->one.feed = feed;
    self->one.feed_count = CUBBY_COUNT(feed);
    self->two.listen_failure = CUBBY_DENIED;
    cubby_error error;
    for (int start = 0; start < 2; start++) {
        host_fixture_open(self);
        assert_int_equal(host_listen(self->host, cubby_wait_for(60000), &error), CUBBY_DENIED);
        assert_string_equal(error.message, "two no longer listens: the token is wrong");
        host_fixture_give(self, feed[1]);
        assert_int_equal(host_set_cursor(self->host, "one", "c3", &error), 0);
        host_fixture_settle(self, PERSON);
        host_fixture_settle(self, other);
        host_fixture_close(self);
    }
    assert_string_equal(memory_said(&self->one, "7"), "first");
    assert_string_equal(memory_said(&self->one, "8"), "second");
    assert_int_equal(self->asked, 2);
    static const char *const cursors[] = {"none", "c1", "c3"};
    CUBBY_AUTO_VALUE cubby_value *listens = memory_calls(&self->one, "listen", NULL);
    assert_int_equal(cubby_count(listens), CUBBY_COUNT(cursors));
    for (size_t i = 0; i < CUBBY_COUNT(cursors); i++) {
        assert_string_equal(cubby_get_string(cubby_at(listens, i), "text", "none"), cursors[i]);
    }

    /* After a week an id is forgotten. */
    host_fixture_number(self, "UPDATE inbox SET received_at_ms = received_at_ms - 8 * 86400000");
    host_fixture_open(self);
    GIVE(self, "/now", PERSON, "new");
    assert_int_equal(host_fixture_number(self, "SELECT count(*) FROM inbox"), 1);
}

static int count_chat_threads(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(tasks));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", entry->d_name);
        FILE *file = fopen(path, "re");
        if (file) {
            count += fgets(name, sizeof name, file) && strcmp(name, "chat\n") == 0;
            fclose(file);
        }
    }
    closedir(tasks);
    return count;
}

static void a_flood_is_bounded_and_delays_no_other_chat(void **state) {
    host_fixture *self = *state;
    host_fixture_open(self);

    /* The engine's own threads would take the name of a chat's thread that started them. */
    assert_int_equal(host_boxes(self->host, cubby_wait_for(60000), &(struct client *){0}, NULL), 0);
    self->holding = true;
    GIVE(self, "<<hold slow>>", GROUP, .sender = "a");
    EVENTUALLY(self->held == 1);
    for (int i = 0; i < 120; i++) {
        GIVE(self, "<<say flood>>", GROUP, .sender = "b");
    }
    assert_string_equal(host_fixture_ask(self, PERSON, "<<say quick>>"), "quick");
    assert_int_equal(
        host_fixture_number(self, "SELECT count(*) FROM inbox WHERE state = 'waiting'"), 100);
    EVENTUALLY(memory_count(&self->one, "send", "room") == 1);
    expect_text_holds(memory_said(&self->one, "room"), "That message was not taken: too many");
    assert_true(count_chat_threads() > 0);

    host_chat_stop(self->host, &GROUP);
    host_chat_stop(self->host, &GROUP);
    host_fixture_settle(self, GROUP);
    assert_null(strstr(memory_said(&self->one, "room"), "flood"));
    expect_text_holds(memory_said(&self->one, "room"), "|Stopped. 100 waiting messages will");
    assert_int_equal(host_fixture_number(self, "SELECT count(*) FROM inbox"), 0);
    EVENTUALLY(count_chat_threads() == 0);
}

static void turns_past_the_limit_of_all_accounts_wait_as_not_yet_run(void **state) {
    host_fixture *self = *state;
    enum {
        CHATS = 110
    };
    host_fixture_open(self);
    self->holding = true;
    for (int i = 0; i < CHATS; i++) {
        char id[16];
        snprintf(id, sizeof id, "%d", i);
        GIVE(self, "<<hold done>>", {i % 2 ? "one" : "two", id});
    }
    EVENTUALLY(self->held >= 100);
    assert_int_equal(
        host_fixture_number(self, "SELECT count(*) FROM inbox WHERE state = 'waiting'"),
        CHATS - 100);
    self->holding = false;
    EVENTUALLY(host_fixture_number(self, "SELECT count(*) FROM turns WHERE status = 'completed'") ==
               CHATS);
    assert_int_equal(host_fixture_number(self, "SELECT count(*) FROM turns"), CHATS);
}

static void one_persons_threads_do_not_take_every_turn(void **state) {
    host_fixture *self = *state;
    char id[16];
    host_fixture_open(self);
    self->holding = true;
    for (int i = 0; i < 220; i++) {
        snprintf(id, sizeof id, "%d", i);
        GIVE(self, "<<hold done>>", {"one", "room", id, true}, .sender = "loud");
    }
    assert_string_equal(host_fixture_ask(self, PERSON, "<<say quick>>"), "quick");
    EVENTUALLY(self->held == 10);
    EVENTUALLY(memory_count(&self->one, "send", "room") == 10);
    expect_text_holds(memory_said(&self->one, "room"), "That message was not taken: too many");
    GIVE(self, "<<say beside>>", {"one", "room", "100", true}, .sender = "quiet");
    EVENTUALLY(strstr(memory_said(&self->one, "room"), "beside"));
}

static void one_account_does_not_take_every_turn(void **state) {
    host_fixture *self = *state;
    char id[16];
    host_fixture_open(self);
    self->holding = true;
    for (int i = 0; i < 100; i++) {
        snprintf(id, sizeof id, "c%d", i);
        GIVE(self, "<<hold done>>", {"one", id});
    }
    assert_string_equal(host_fixture_ask(self, (chat_name){"two", "7"}, "<<say quick>>"), "quick");
}

static void what_cannot_be_taken_is_refused_by_name(void **state) {
    host_fixture *self = *state;
    host *second = NULL;
    cubby_error error;
    host_fixture_open(self);
    assert_int_equal(host_open(&self->options, &second, &error), CUBBY_BUSY);
    expect_text_holds(error.message, "another process serves the account one");
    static const char *const bad_names[] = {"", "cubby", "a_b", "a:b"};
    for (size_t i = 0; i < CUBBY_COUNT(bad_names); i++) {
        host_options options = self->options;
        options.accounts = &(host_account){bad_names[i], &memory_platform};
        options.account_count = 1;
        assert_int_equal(host_open(&options, &second, &error), CUBBY_INVALID);
    }
    const host_message bad[] = {{{"three", "7"}},         {{"one", ""}},      {{"one", "\xff"}},
                                {{"one", "7", ""}},       {PERSON, .id = ""}, {GROUP, .sender = ""},
                                {GROUP, .sender = "\xff"}};
    for (size_t i = 0; i < CUBBY_COUNT(bad); i++) {
        assert_int_equal(host_receive(self->host, &bad[i], &error), CUBBY_INVALID);
    }
    static char huge[300 << 10];
    memset(huge, 'x', sizeof huge - 1);
    expect_text_holds(host_fixture_ask(self, PERSON, huge), "more than 256 KiB of text");
    assert_int_equal(self->asked, 0);
}

static void an_attachment_is_fetched_only_when_wanted_and_within_the_limit(void **state) {
    host_fixture *self = *state;
    self->engine.max_file_bytes = 1 << 20;
    host_fixture_open(self);
    CUBBY_AUTO_VALUE cubby_value *files = CUBBY_ARRAY_OF(
        CUBBY_OBJECT_OF({"name", cubby_string("报告.txt")}, {"remote", cubby_int(700000)}),
        CUBBY_OBJECT_OF({"name", cubby_string("endless")}, {"remote", cubby_int(INT64_MAX)}));
    self->holding = true;
    GIVE(self, "<<hold first>>", PERSON);
    GIVE(self, "", PERSON, .sender = "stranger", .attachments = files);
    GIVE(self, "<<run wc -c inbox/*>>", PERSON, .attachments = files);
    EVENTUALLY(self->held == 1);

    /* It waits through a restart, as only what the platform needs to fetch it. */
    host_fixture_close(self);
    assert_int_equal(memory_count(&self->one, "fetch", NULL), 0);
    self->one.fetch_failures = 1;
    host_fixture_open(self);
    host_fixture_settle(self, PERSON);
    expect_text_holds(memory_said(&self->one, "7"),
                      "answered \"<<hold first>>\". Some of the work");
    expect_text_holds(memory_said(&self->one, "7"), "700000 inbox/报告.txt");
    assert_null(strstr(memory_said(&self->one, "7"), "inbox/endless"));
    assert_int_equal(memory_count(&self->one, "fetch", NULL), 3);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, host_fixture_setup, host_fixture_teardown)
    const struct CMUnitTest tests[] = {
        TEST(one_id_on_two_accounts_shares_nothing),
        TEST(a_thread_has_its_own_conversation_and_its_groups_box),
        TEST(ids_that_look_alike_share_nothing),
        TEST(a_member_is_not_shown_the_files_of_anothers_box),
        TEST(a_member_who_may_not_use_the_box_is_not_shown_its_files),
        TEST(its_own_sender_steers_a_turn_and_others_wait),
        TEST(only_the_asker_or_one_who_is_allowed_confirms),
        TEST(a_question_that_was_not_shown_is_never_agreed_to),
        TEST(a_message_that_comes_again_gets_one_turn),
        TEST(a_flood_is_bounded_and_delays_no_other_chat),
        TEST(turns_past_the_limit_of_all_accounts_wait_as_not_yet_run),
        TEST(one_persons_threads_do_not_take_every_turn),
        TEST(one_account_does_not_take_every_turn),
        TEST(what_cannot_be_taken_is_refused_by_name),
        TEST(an_attachment_is_fetched_only_when_wanted_and_within_the_limit),
    };
    setenv("CUBBY_LOG", "warning", 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
