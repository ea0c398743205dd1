/* The engine's pure parts: the wire's parser, kept output, and the diagnosis of a failed start. */
#include "box/engine/diagnosis.h"
#include "box/engine/output.h"
#include "box/init/wire.h"
#include "tests/unit/support/expect.h"

#include <setjmp.h>
#include <string.h>
#include <sys/socket.h>

#include <cmocka.h>

#define PACKET(bytes) ((cubby_text){bytes, sizeof(bytes) - 1})
#define ENDED "\x01\x09\0\0\x07\0\0\0"

static void a_malformed_packet_is_refused_with_its_cause(void **state) {
    (void)state;
    const struct {
        cubby_text packet;
        const char *cause;
    } cases[] = {
        {PACKET("\x01\x09"), "too short"},
        {PACKET("\x02\x09\0\0\0\0\0\0"), "version 2, not 1"},
        {PACKET("\x01\x63\0\0\0\0\0\0"), "unknown kind"},
        {PACKET("\x01\x09\x01\0\0\0\0\0"), "unknown kind"},
        {PACKET(ENDED "\x90"), "not an object"},
        {PACKET(ENDED "\xdf\xff\xff\xff\xff"), "more values than the limit"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        AUTO_MESSAGE wire_message message = {0};
        cubby_error error;
        assert_true(wire_parse(cases[i].packet, &message, &error) < 0);
        expect_text_holds(error.message, cases[i].cause);
    }
}

static void any_change_to_a_packet_is_parsed_or_refused(void **state) {
    (void)state;
    const cubby_text good = PACKET(ENDED "\x82\xa4"
                                         "code\x03\xa5"
                                         "alone\xc3");
    for (size_t at = 0; at < good.size; at++) {
        for (int byte = 0; byte < 256; byte++) {
            char changed[32];
            memcpy(changed, good.data, good.size);
            changed[at] = (char)byte;
            AUTO_MESSAGE wire_message message = {0};
            int code = wire_parse((cubby_text){changed, good.size}, &message, NULL);
            assert_int_equal(code == 0, cubby_value_is(message.body, CUBBY_OBJECT));
            assert_true(code == 0 || changed[at] != good.data[at]);
        }
    }
}

static void the_engine_takes_no_large_reply_and_no_flood_of_descriptors(void **state) {
    (void)state;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    CUBBY_AUTO_VALUE cubby_value *large = CUBBY_OBJECT_OF({"a", cubby_string_printf("%9999s", "")});
    assert_int_equal(wire_send(ends[0], WIRE_ENDED, 1, large, NULL, 0, NULL), 0);
    assert_int_equal(wire_send(ends[0], WIRE_ENDED, 1, NULL, (int[]){0, 1, 2}, 3, NULL), 0);
    const int expected[] = {CUBBY_INVALID, CUBBY_TOO_LARGE, CUBBY_BUSY};
    for (size_t i = 0; i < CUBBY_COUNT(expected); i++) {
        AUTO_MESSAGE wire_message reply = {0};
        assert_int_equal(wire_receive_reply(ends[1], &reply, NULL), expected[i]);
    }
    close(ends[0]);
    close(ends[1]);
}

static void output_is_the_same_however_it_is_cut(void **state) {
    (void)state;
    const char *alphabet = "abcdefghijklmnopqrstuvwxyz";
    for (size_t step = 1; step <= 26; step++) {
        for (size_t tail = 1; tail <= 30; tail++) {
            CUBBY_CLEANUP(output_clear) output kept = output_init(4, tail, false);
            for (size_t at = 0; at < 26; at += step) {
                output_append(&kept, (cubby_text){alphabet + at, at + step > 26 ? 26 - at : step});
            }
            CUBBY_AUTO_BUFFER cubby_buffer seen = cubby_buffer_init(26);
            uint64_t offset = 0, skipped = 0;
            while (offset < 26) {
                skipped += output_read(&kept, &offset, step, &seen);
            }
            assert_int_equal(skipped, tail < 22 ? 22 - tail : 0);
            assert_memory_equal(seen.data, "abcd", 4);
            assert_string_equal(seen.data + 4, alphabet + 4 + skipped);
        }
    }
}

static void each_cause_of_a_failed_start_has_its_own_fix(void **state) {
    (void)state;
    const char *denied = "bwrap: No permissions to create new namespace";
    const struct {
        machine_facts facts;
        const char *complaint, *fix;
    } cases[] = {
        {{.no_user_namespaces = true}, denied, "user.max_user_namespaces"},
        {{.privileged_only = true}, denied, "unprivileged_userns_clone"},
        {{.seccomp_filters = true, .apparmor_confines = true}, denied, "seccomp.json"},
        {{.seccomp_filters = true, .apparmor_confines = true},
         "bwrap: Failed to make / slave: Permission denied",
         "apparmor=cubby-container"},
        {{.apparmor_restricts = true},
         "bwrap: setting up uid map: Permission denied",
         "apparmor_restrict_unprivileged_userns"},
        {{0}, "bwrap: Can't mount proc on /newroot/proc", "systempaths=unconfined"},
        {{0}, "bwrap: Unknown option --size", "too old"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        cubby_error error;
        assert_int_equal(diagnose(&cases[i].facts, cases[i].complaint, &error), CUBBY_UNAVAILABLE);
        expect_text_holds(error.message, cases[i].complaint);
        expect_text_holds(error.message, cases[i].fix);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_malformed_packet_is_refused_with_its_cause),
        cmocka_unit_test(any_change_to_a_packet_is_parsed_or_refused),
        cmocka_unit_test(the_engine_takes_no_large_reply_and_no_flood_of_descriptors),
        cmocka_unit_test(output_is_the_same_however_it_is_cut),
        cmocka_unit_test(each_cause_of_a_failed_start_has_its_own_fix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
