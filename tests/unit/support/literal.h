/* Values for test tables, written as JSON with ' for ". */
#ifndef TESTS_UNIT_SUPPORT_LITERAL_H
#define TESTS_UNIT_SUPPORT_LITERAL_H

#include <cubby/encoding.h>
#include <setjmp.h>
#include <string.h>

/* It needs the headers above. */
#include <cmocka.h>

cubby_value *literal(const char *json);

/* Its text, with " again. */
cubby_value *requoted(const char *json);

/* A string of `text`, that many times. */
cubby_value *repeated(const char *text, size_t times);

void expect_json(const cubby_value *actual, const char *expected);
void expect_json_take(cubby_value *actual, const char *expected);
void expect_holds(cubby_text text, const char *part);

#endif
