/* Assertions that show the message when they fail. */
#ifndef TESTS_UNIT_SUPPORT_EXPECT_H
#define TESTS_UNIT_SUPPORT_EXPECT_H

/* Fails the test unless `text` holds `part`. */
void expect_text_holds(const char *text, const char *part);

#endif
