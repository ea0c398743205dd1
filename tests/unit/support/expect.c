/* Assertions that show the message when they fail, and the one way to skip. */
#include "tests/unit/support/expect.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

void expect_text_holds(const char *text, const char *part) {
    if (strstr(text, part) == NULL) {
        fail_msg("expected \"%s\" in \"%s\"", part, text);
    }
}

void skip_for_lack_of(const char *need) {
    print_message("lacks %s\n", need);
    skip();
}
