/* Loading a library on first use. */
#include "system/library.h"
#include "tests/unit/support/expect.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static struct {
    double (*floor)(double);
    double (*ceil)(double);
} maths;
static const char *const names[] = {"floor", "ceil", NULL};
static int set_ups;

static int set_up(cubby_error *error) {
    (void)error;
    set_ups++;
    return 0;
}

static void a_library_is_filled_and_set_up_once(void **state) {
    (void)state;
    static library self = {"libm.so.6", "libc6", names, &maths, set_up};
    assert_int_equal(library_load(&self, NULL), 0);
    assert_int_equal(library_load(&self, NULL), 0);
    assert_int_equal((int)maths.floor(1.5), 1);
    assert_int_equal((int)maths.ceil(1.5), 2);
    assert_int_equal(set_ups, 1);
}

static void what_is_missing_is_named_to_every_caller(void **state) {
    (void)state;
    static library absent = {"libcubby-absent.so", "absent1", names, &maths};
    static library old = {"libc.so.6", "libc6", names, &maths};
    for (int call = 0; call < 2; call++) {
        cubby_error error;
        assert_int_equal(library_load(&absent, &error), CUBBY_UNAVAILABLE);
        expect_text_holds(error.message, "install the package absent1");
        assert_int_equal(library_load(&old, &error), CUBBY_UNAVAILABLE);
        expect_text_holds(error.message, "libc.so.6 lacks floor; upgrade the package libc6");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_library_is_filled_and_set_up_once),
        cmocka_unit_test(what_is_missing_is_named_to_every_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
