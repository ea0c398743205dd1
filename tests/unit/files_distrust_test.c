/* The caller of the file service, facing replies that no sound service gives. */
#include "box/files/link.h"
#include "box/init/files/wire.h"
#include "tests/unit/support/tool_check.h"

#include <setjmp.h>

#include <cmocka.h>

#define WAIT cubby_wait_for(60000)

typedef struct fake {
    files files;
    int service_fd;
} fake;

static void fake_clear(fake *fake) {
    cubby_fd_clear(&fake->files.fd);
    cubby_fd_clear(&fake->service_fd);
}
#define AUTO_FAKE CUBBY_CLEANUP(fake_clear)

/* A service whose reply is waiting already; NULL for one that has said nothing. */
static fake fake_answering_take(cubby_value *reply) {
    CUBBY_AUTO_VALUE cubby_value *owned = reply;
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    assert_int_equal(owned ? file_wire_send(pair[1], owned, WAIT, NULL) : 0, 0);
    return (fake){{pair[0]}, pair[1]};
}

static void a_listing_may_hold_only_plain_names(void **state) {
    (void)state;
    static const char *const replies[] = {
        "{'entries': [{'name': '..'}]}", "{'entries': [{'name': '../../.profile'}]}",
        "{'entries': [{'name': 'a\\u0000b'}]}", "{'entries': [7]}"};
    for (size_t i = 0; i < CUBBY_COUNT(replies); i++) {
        AUTO_FAKE fake fake = fake_answering_take(check_json(replies[i]));
        CUBBY_AUTO_VALUE cubby_value *listing = NULL;
        assert_int_equal(files_list(&fake.files, ".", WAIT, &listing, NULL), CUBBY_REMOTE);
        assert_int_equal(files_list(&fake.files, ".", WAIT, &listing, NULL), CUBBY_UNAVAILABLE);
    }
}

static int sink_nothing(void *user, cubby_text bytes, cubby_error *error) {
    (void)user, (void)bytes;
    return cubby_fail(error, CUBBY_INVALID, "nothing should have come");
}

static void a_read_may_give_no_more_than_was_asked(void **state) {
    (void)state;
    static const int64_t lengths[] = {2, INT64_MAX};
    for (size_t i = 0; i < CUBBY_COUNT(lengths); i++) {
        AUTO_FAKE fake fake = fake_answering_take(NULL);
        uint32_t size = i == 0 ? 3 : FILE_WIRE_RUN_BYTES + 1;
        assert_int_equal(write(fake.service_fd, &size, sizeof size), sizeof size);
        assert_int_equal(files_download(&fake.files, 0, lengths[i], sink_nothing, NULL, WAIT, NULL),
                         CUBBY_REMOTE);
    }
}

static void a_refusal_cannot_pass_for_a_cancel(void **state) {
    (void)state;
    AUTO_FAKE fake fake = fake_answering_take(check_json("{'failure': 'cancelled'}"));
    assert_int_equal(files_make_folder(&fake.files, "a", WAIT, NULL), CUBBY_SYSTEM);
}

static void a_huge_or_missing_reply_ends_the_call(void **state) {
    (void)state;
    AUTO_FAKE fake huge = fake_answering_take(NULL);
    assert_int_equal(write(huge.service_fd, "\xFF\xFF\xFF\xFF", 4), 4);
    assert_int_equal(files_make_folder(&huge.files, "a", WAIT, NULL), CUBBY_REMOTE);
    AUTO_FAKE fake silent = fake_answering_take(NULL);
    assert_int_equal(files_make_folder(&silent.files, "a", cubby_wait_for(10), NULL),
                     CUBBY_TIMED_OUT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_listing_may_hold_only_plain_names),
        cmocka_unit_test(a_read_may_give_no_more_than_was_asked),
        cmocka_unit_test(a_refusal_cannot_pass_for_a_cancel),
        cmocka_unit_test(a_huge_or_missing_reply_ends_the_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
