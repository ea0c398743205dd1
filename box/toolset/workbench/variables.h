/* A box's variables, which every command, the shell and Python see. Values may be secrets: no
 * error or reply holds one. Any thread. */
#ifndef BOX_TOOLSET_WORKBENCH_VARIABLES_H
#define BOX_TOOLSET_WORKBENCH_VARIABLES_H

#include "box/engine/engine.h"

#define VARIABLES_AUTO_LINT "ENABLE_AUTO_LINT"

/* Sets {NAME: text}; null removes one. Running sessions get them with their next call. */
int variables_change(box *box, const cubby_value *changes, cubby_error *error);

/* Sets those of the command that opens the box, in place of the last such set. What has been
 * changed since stays, for as long as the opening value does. */
int variables_open(box *box, const cubby_value *opening, cubby_error *error);

/* The spec to make a new box with, so that variables_open() has nothing more to store. */
cubby_value *variables_first_spec(const cubby_value *spec, const cubby_value *opening);

/* An array of their names. */
cubby_value *variables_names(box *box);

bool variables_want_lint(box *box);

/* What variables_change() would need to turn one set into the other. */
cubby_value *variables_difference(const cubby_value *before, const cubby_value *after);

#endif
