/* What holds for the messages that any Markdown is split into. For tests and the fuzzer. */
#ifndef TESTS_UNIT_SUPPORT_MARKUP_RULES_H
#define TESTS_UNIT_SUPPORT_MARKUP_RULES_H

#include "tools/markup/markup.h"

/* The first rule that is broken, or NULL. `limits` must have room for a character. */
const char *markup_broken_rule(cubby_text markdown, markup_limits limits);

#endif
