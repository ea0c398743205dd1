/* Calling tools and comparing values in cmocka tests. JSON here may use ' for ". */
#ifndef TESTS_UNIT_SUPPORT_TOOL_CHECK_H
#define TESTS_UNIT_SUPPORT_TOOL_CHECK_H

#include "box/engine/engine.h"

cubby_value *check_json(const char *json);

/* Every member of the object `expected` must be in `actual`, and equal. */
void check_members(const cubby_value *actual, const char *expected);
void check_holds(const char *text, const char *part);

/* The call must give a result. */
cubby_value *tool_result_take(box *box, const char *tool, cubby_value *arguments);
void tool_expect(box *box, const char *tool, const char *arguments, const char *expected);

/* The result must be {ok: false}, with `part` in its error. */
void tool_expect_refusal(box *box, const char *tool, const char *arguments, const char *part);

#endif
