/* Regular expressions and globs, on PCRE2, under limits on time and memory. */
#ifndef BOX_INIT_FILES_PATTERN_H
#define BOX_INIT_FILES_PATTERN_H

#include <cubby/buffer.h>

typedef struct pattern pattern;

int pattern_new_regex(cubby_text text, bool literal, pattern **made, cubby_error *error);

/* Matches whole relative paths, which must be UTF-8 and end with a NUL, in NFC or NFD alike. Unless
 * `anchored`, any folders may precede. */
int pattern_new_glob(cubby_text glob, bool anchored, pattern **made, cubby_error *error);

void pattern_clear(pattern **pattern);

/* Gives 1 and sets `start` at a match, 0 without one, or CUBBY_INVALID if the search costs too
 * much. */
int pattern_find(pattern *pattern, cubby_text subject, size_t *start, cubby_error *error);

#endif
