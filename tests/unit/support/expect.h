/* Assertions that show the message when they fail, and the one way to skip. */
#ifndef TESTS_UNIT_SUPPORT_EXPECT_H
#define TESTS_UNIT_SUPPORT_EXPECT_H

/* Fails the test unless `text` holds `part`. */
void expect_text_holds(const char *text, const char *part);

/* Skips the test. `need` is one of NEEDS in tests/support/machine.py. In CI this is a failure if
 * the machine has it after all. */
void skip_for_lack_of(const char *need);

#endif
