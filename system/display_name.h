/* A name that a user chose, made fit to stand beside an id in a terminal. Any thread. */
#ifndef SYSTEM_DISPLAY_NAME_H
#define SYSTEM_DISPLAY_NAME_H

#include <cubby/value.h>

#define DISPLAY_NAME_MAX_CHARS 64

/* One line of at most DISPLAY_NAME_MAX_CHARS, with single spaces, and with nothing that hides text
 * or turns it round. Parentheses become square brackets, so what follows in parentheses is ours. */
cubby_value *display_name_clean(cubby_text name);

/* Whether `typed` is this name, in any letter case. What has the form of an id is nobody's name. */
bool display_name_matches(cubby_text name, cubby_text typed);

#endif
