/* Turns that no message starts, and halting a chat's or a person's work. */
#include "tests/unit/support/expect.h"
#include "tests/unit/support/host_fixture.h"
#include "tools/host/halt.h"
#include "tools/host/wake.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static const chat_name GROUP = {"one", "room", .group = true};

static int wake(host_fixture *self, const char *sender, const char *id, const char *text) {
    host_wakeup wakeup = {WAKE_SCHEDULE,
                          GROUP,
                          sender,
                          "Member",
                          id,
                          "asked",
                          .reason = cubby_text_of("It is due."),
                          .text = cubby_text_of(text)};
    return host_wake(self->host, &wakeup, NULL);
}

static void hold_a_turn(host_fixture *self) {
    self->holding = true;
    host_fixture_open(self);
    GIVE(self, "<<hold first>>", GROUP, .sender = "a");
    EVENTUALLY(self->held == 1);
}

static void a_woken_turn_happens_once_and_is_nothing_that_its_sender_wrote(void **state) {
    host_fixture *self = *state;
    hold_a_turn(self);
    assert_int_equal(wake(self, "a", "1", "<<say woken>>"), 0);
    assert_int_equal(wake(self, "a", "1", "<<say again>>"), 0);
    assert_int_equal(wake(self, "a", "2", "/stop"), 0);
    assert_int_equal(wake(self, "a", "3", "/remember <<say not a note>>"), 0);
    assert_int_equal(host_message_deleted(self->host, &GROUP, "asked", NULL), 0);
    GIVE(self, "<<say steered>>", GROUP, .sender = "a", .id = "1");
    self->holding = false;
    host_fixture_settle(self, GROUP);
    assert_int_equal(wake(self, "a", "1", "<<say again>>"), 0);
    host_fixture_settle(self, GROUP);

    /* The model obeys its last order, so the word "/stop" gets the answer before it again. */
    assert_string_equal(memory_said(&self->one, "room"), "first|steered|woken|woken|not a note");
    CUBBY_AUTO_VALUE cubby_value *sends = memory_calls(&self->one, "send", "room");
    const cubby_value *last = cubby_at(sends, cubby_count(sends) - 1);
    assert_string_equal(cubby_get_string(last, "reply_to", ""), "asked");
    assert_string_equal(cubby_get_string(last, "asker", ""), "a");
    assert_int_equal(host_fixture_number(self, "SELECT count(*) FROM talk WHERE sender = 'a'"), 2);
}

static void a_stop_or_a_restart_says_which_woken_turn_it_cost(void **state) {
    host_fixture *self = *state;
    self->holding = true;
    host_fixture_open(self);
    assert_int_equal(wake(self, "a", "1", "<<hold cut>>"), 0);
    assert_int_equal(wake(self, "a", "2", "<<say kept>>"), 0);
    assert_int_equal(wake(self, "b", "3", "<<say dropped>>"), 0);
    EVENTUALLY(self->held == 1);
    assert_true(host_chat_stop_for(self->host, &GROUP, "b", false).stopped);
    EVENTUALLY(memory_count(&self->one, "send", "room") == 1);
    host_fixture_close(self);
    self->holding = false;
    host_fixture_open(self);
    host_fixture_settle(self, GROUP);
    assert_string_equal(
        memory_said(&self->one, "room"),
        "A schedule was due: \"<<say dropped>>\". I was stopped before I got to that.|"
        "A schedule was due: \"<<hold cut>>\". Cubby was stopped before it could answer. Ask if "
        "you still need that.|kept");
}

static void a_halt_ends_one_persons_work_without_a_word(void **state) {
    host_fixture *self = *state;
    hold_a_turn(self);
    GIVE(self, "<<say unwanted>>", GROUP, .sender = "a");
    assert_int_equal(wake(self, "a", "1", "<<say unwanted>>"), 0);
    GIVE(self, "<<say other>>", GROUP, .sender = "b");
    CUBBY_AUTO_VALUE cubby_value *shared = CUBBY_OBJECT_OF({"room", cubby_bool(true)});
    host_halted *halted = NULL;
    assert_int_equal(host_halt(self->host, &(halt_target){"one", NULL, "a", shared},
                               cubby_wait_forever(), &halted, NULL),
                     0);
    assert_int_equal(wake(self, "a", "2", "<<say unwanted>>"), CUBBY_BUSY);
    assert_int_equal(host_fixture_number(self, "SELECT count(*) FROM inbox WHERE state <> 'done'"),
                     1);
    assert_int_equal(self->asked, 1);
    host_halt_end(&halted);
    host_fixture_settle(self, GROUP);
    assert_string_equal(memory_said(&self->one, "room"), "other");
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, host_fixture_setup, host_fixture_teardown)
    const struct CMUnitTest tests[] = {
        TEST(a_woken_turn_happens_once_and_is_nothing_that_its_sender_wrote),
        TEST(a_stop_or_a_restart_says_which_woken_turn_it_cost),
        TEST(a_halt_ends_one_persons_work_without_a_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
