/* The host's way out, to a platform in memory: order, outages, limits, and a restart after a kill.
 */
#include "tests/unit/support/expect.h"
#include "tests/unit/support/host_fixture.h"
#include "tools/host/internal.h"

#include <glob.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include <cmocka.h>

static const chat_name DOWN = {"one", "down"}, UP = {"one", "up"},
                       CUT = {"one", "cut", .group = true};

static size_t count_spooled(const host_fixture *self) {
    char pattern[128];
    snprintf(pattern, sizeof pattern, "%s/chat/spool/*", self->folder);
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static void give_and_wait(host_fixture *self, chat_name chat, const char *text) {
    GIVE(self, text, .chat = chat);
    EVENTUALLY(!host_chat_status(self->host, &chat).busy);
}

static void replies_wait_in_order_through_an_outage_that_stops_no_other_chat(void **state) {
    host_fixture *self = *state;
    host_fixture_open(self);
    host_fixture_ask(self, DOWN, "<<run printf whole > a.txt>>");
    memory_set_outage(&self->one, (outage){"down", CUBBY_DISCONNECTED, .hangs = true});
    give_and_wait(self, DOWN, "<<say first>>");
    give_and_wait(self, DOWN, "<<export /workspace/a.txt>>");
    give_and_wait(self, DOWN, "<<say last>>");
    assert_string_equal(host_fixture_ask(self, UP, "<<say fine>>"), "fine");
    assert_int_equal(memory_count(&self->one, "send", "down"), 1);
    memory_set_outage(&self->one, (outage){0});
    host_fixture_settle(self, DOWN);
    expect_text_holds(memory_said(&self->one, "down"), "|first|a.txt:whole|");
    assert_true(cubby_text_ends_with(cubby_text_of(memory_said(&self->one, "down")), "|last"));
    EVENTUALLY(count_spooled(self) == 0);
}

static void a_send_whose_answer_is_lost_comes_again_under_its_key_and_not_too_soon(void **state) {
    host_fixture *self = *state;
    host_fixture_open(self);
    memory_set_outage(&self->one,
                      (outage){"down", CUBBY_BUSY, .retry_after_ms = 900, .arrives = true});
    GIVE(self, "<<say once>>", DOWN);
    EVENTUALLY(host_fixture_number(self, "SELECT tries FROM outbox") == 1);
    memory_set_outage(&self->one, (outage){0});
    host_fixture_close(self);
    host_fixture_open(self);
    host_fixture_settle(self, DOWN);
    assert_string_equal(memory_said(&self->one, "down"), "once");
    CUBBY_AUTO_VALUE cubby_value *sent = memory_calls(&self->one, "send", "down");
    const cubby_value *first = cubby_at(sent, 0), *second = cubby_at(sent, 1);
    assert_int_equal(cubby_get_text(first, "key").size, 24);
    assert_false(cubby_get_bool(first, "repeated", true));
    assert_true(cubby_get_bool(second, "repeated", false));
    assert_true(cubby_get_int(second, "at_ms", 0) - cubby_get_int(first, "at_ms", 0) >= 890);
}

static atomic_bool is_sending;
static const host *closing_host;

static int send_until_closing(void *user, const platform_reply *reply, platform_receipt *receipt,
                              cubby_wait wait, cubby_error *error) {
    int code = memory_platform.send(user, reply, receipt, wait, error);
    is_sending = true;
    cubby_wait_sleep((cubby_wait){CUBBY_NEVER, closing_host->closing}, 60000, "the test", NULL);
    return code ?: cubby_wait_check(wait, "the platform", error);
}

static void a_send_that_has_begun_ends_before_the_host_closes(void **state) {
    host_fixture *self = *state;
    static platform slow;
    slow = memory_platform;
    slow.send = send_until_closing;
    self->accounts[0].platform = &slow;
    host_fixture_open(self);
    closing_host = self->host;
    GIVE(self, "/now", DOWN);
    EVENTUALLY(is_sending);
    host_fixture_close(self);
    assert_int_equal(host_fixture_number(self, "SELECT count(*) FROM outbox"), 0);
}

static void what_the_platform_will_never_take_is_told_and_blocks_nothing(void **state) {
    host_fixture *self = *state;
    host_fixture_open(self);
    host_fixture_ask(self, DOWN, "<<run touch a.txt; truncate -s 100001 big>>");
    expect_text_holds(host_fixture_ask(self, DOWN, "<<export /workspace/big>>"),
                      "big has 100001 bytes, and this chat's platform takes 100000");
    memory_set_outage(&self->one, (outage){"down", CUBBY_INVALID, .only_files = true});
    host_fixture_ask(self, DOWN, "<<export /workspace/a.txt>>");
    expect_text_holds(memory_said(&self->one, "down"),
                      "a.txt could not be sent: the platform refused");
    EVENTUALLY(count_spooled(self) == 0);

    /* The file is still in the box, and the next turn's model is told. */
    expect_text_holds(host_fixture_ask(self, DOWN, "<<run ls; cp a.txt secret-b.txt>>"), "a.txt");
    host_fixture_ask(self, DOWN, "<<export /workspace/secret-b.txt>>");
    assert_string_equal(host_fixture_ask(self, DOWN, "<<recall b.txt could not be sent>>"),
                        "knows");

    /* A reply is given up after a week, but only when it has been tried for long too. */
    memory_set_outage(&self->one, (outage){"down", CUBBY_UNAVAILABLE});
    give_and_wait(self, DOWN, "<<say stale>>");
    host_fixture_close(self);
    host_fixture_number(self, "UPDATE outbox SET made_at_ms = 0, tries = 1");
    host_fixture_open(self);
    EVENTUALLY(host_fixture_number(self, "SELECT tries > 1 FROM outbox WHERE text = 'stale'"));
    host_fixture_close(self);
    host_fixture_number(self, "UPDATE outbox SET tries = 60");
    host_fixture_open(self);
    EVENTUALLY(host_fixture_number(self, "SELECT kind = 'notice' FROM outbox") == 1);
    memory_set_outage(&self->one, (outage){"down", CUBBY_NOT_FOUND});
    host_fixture_settle(self, DOWN);
    assert_null(strstr(memory_said(&self->one, "down"), "stale"));
}

static void a_full_spool_refuses_an_export_and_loses_nothing(void **state) {
    host_fixture *self = *state;
    self->options.max_spool_bytes = 20;
    host_fixture_open(self);
    host_fixture_ask(self, UP, "<<run printf 12345678 > a>>");
    host_fixture_ask(self, DOWN, "<<run printf 12345678 > a; printf 123 > b>>");
    memory_set_outage(&self->one, (outage){"down", CUBBY_UNAVAILABLE, .hangs = true});
    give_and_wait(self, DOWN, "<<export /workspace/a>>");
    give_and_wait(self, (chat_name){"one", "down", "a thread"}, "<<export /workspace/b>>");
    host_fixture_ask(self, UP, "<<export /workspace/a>>");
    expect_text_holds(memory_said(&self->one, "up"), "|a:12345678|");
    memory_set_outage(&self->one, (outage){0});
    host_fixture_settle(self, DOWN);
    expect_text_holds(memory_said(&self->one, "down"),
                      "11 bytes would wait to be delivered to this chat, and the limit is 10");
    host_fixture_ask(self, DOWN, "<<export /workspace/b>>");
    expect_text_holds(memory_said(&self->one, "down"), "|b:123|");
    EVENTUALLY(count_spooled(self) == 0);
}

static void an_answer_grows_by_edits_while_typing_shows(void **state) {
    host_fixture *self = *state;
    const chat_name chat = {"one", "editable"};
    host_fixture_open(self);
    self->holding = true;
    GIVE(self, "<<stream>>", chat);
    EVENTUALLY(memory_count(&self->one, "draft", "editable") > 0);
    EVENTUALLY(memory_count(&self->one, "typing", "editable") >= 2);
    self->holding = false;
    host_fixture_settle(self, chat);
    assert_string_equal(memory_said(&self->one, "editable"), "one two three");
    assert_int_equal(memory_count(&self->one, "send", "editable"), 0);
    CUBBY_AUTO_VALUE cubby_value *edits = memory_calls(&self->one, "edit", "editable");
    assert_string_equal(cubby_get_string(cubby_at(edits, 0), "replaces", ""), "draft-1");
}

static bool is_typing(host_fixture *self) {
    CUBBY_AUTO_VALUE cubby_value *calls = memory_calls(&self->one, "typing", "up");
    return cubby_text_equals(cubby_get_text(cubby_at(calls, cubby_count(calls) - 1), "text"), "on");
}

static void a_turn_that_breaks_is_told_and_its_typing_stops(void **state) {
    host_fixture *self = *state;
    host_fixture_open(self);
    expect_text_holds(host_fixture_ask(self, UP, "<<die>>"), "the agent broke off");
    EVENTUALLY(!is_typing(self));
    assert_int_equal(host_fixture_number(self, "SELECT count(*) FROM inbox"), 0);
}

static void a_long_answer_comes_in_pieces_that_fit(void **state) {
    host_fixture *self = *state;
    host_fixture_open(self);
    CUBBY_AUTO_VALUE cubby_value *order = cubby_string_printf("<<say %0399d1%0399d23>>", 0, 0);
    CUBBY_AUTO_VALUE cubby_value *pieces = cubby_string_printf("%0399d1|%0399d2|3", 0, 0);
    host_fixture_ask(self, UP, cubby_as_text(order).data);
    assert_string_equal(memory_said(&self->one, "up"), cubby_as_text(pieces).data);
}

/* Leaves a running turn with its steering, a message that waits, and replies that were not sent. */
static void work_and_be_killed(const char *folder) {
    host_fixture *self = NULL;
    host_fixture_setup((void **)&self);
    rmdir(self->folder);
    snprintf(self->folder, sizeof self->folder, "%s", folder);
    host_fixture_open(self);
    host_fixture_ask(self, DOWN, "<<run printf whole > a.txt>>");
    memory_set_outage(&self->one, (outage){"down", CUBBY_UNAVAILABLE, .hangs = true});
    give_and_wait(self, DOWN, "<<say kept>>");
    give_and_wait(self, DOWN, "<<export /workspace/a.txt>>");
    self->holding = true;
    GIVE(self, "<<hold cut>>", CUT, "1", .sender = "a");
    EVENTUALLY(self->held == 1);
    GIVE(self, "<<say waited>>", CUT, "2", .sender = "b");
    GIVE(self, "<<say unpulled>>", CUT, "3", .sender = "a");
    kill(getpid(), SIGKILL);
}

static void after_a_kill_each_message_gets_one_turn_or_one_notice(void **state) {
    host_fixture *self = *state;
    char *words[] = {"host_outbox_test", self->folder, NULL};
    pid_t child;
    int status = 0;
    assert_int_equal(posix_spawn(&child, "/proc/self/exe", NULL, NULL, words, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WTERMSIG(status), SIGKILL);
    for (int start = 0; start < 2; start++) {
        host_fixture_open(self);
        GIVE(self, "<<hold cut>>", CUT, "1", .sender = "a");
        host_fixture_settle(self, CUT);
        host_fixture_settle(self, DOWN);
        EVENTUALLY(memory_count(&self->one, "typing", "down") == 1); /* To end the killed one's. */
        host_fixture_close(self);
    }
    assert_string_equal(
        memory_said(&self->one, "cut"),
        "Cubby was stopped before it answered \"<<hold cut>>\". Some of the work may "
        "have been done, so it was not run again.|waited|unpulled");
    assert_int_equal(self->asked, 2);
    assert_true(cubby_text_starts_with(cubby_text_of(memory_said(&self->one, "down")),
                                       "kept|a.txt:whole|"));
    CUBBY_AUTO_VALUE cubby_value *sent = memory_calls(&self->one, "send", "down");
    assert_int_equal(cubby_count(sent), 3);
    assert_true(cubby_get_bool(cubby_at(sent, 0), "repeated", false));
    assert_int_equal(count_spooled(self), 0);
}

int main(int argc, char **argv) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, host_fixture_setup, host_fixture_teardown)
    const struct CMUnitTest tests[] = {
        TEST(replies_wait_in_order_through_an_outage_that_stops_no_other_chat),
        TEST(a_send_whose_answer_is_lost_comes_again_under_its_key_and_not_too_soon),
        TEST(a_send_that_has_begun_ends_before_the_host_closes),
        TEST(what_the_platform_will_never_take_is_told_and_blocks_nothing),
        TEST(a_full_spool_refuses_an_export_and_loses_nothing),
        TEST(an_answer_grows_by_edits_while_typing_shows),
        TEST(a_turn_that_breaks_is_told_and_its_typing_stops),
        TEST(a_long_answer_comes_in_pieces_that_fit),
        TEST(after_a_kill_each_message_gets_one_turn_or_one_notice),
    };
    setenv("CUBBY_LOG", "warning", 0);
    if (argc == 2) {
        work_and_be_killed(argv[1]);
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
