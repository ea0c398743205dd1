/* The turns of a scenario. */
#ifndef TOOLS_HARNESS_TURN_H
#define TOOLS_HARNESS_TURN_H

#include "tools/harness/stage.h"

/* Plays an array of turns side by side, adds them to the stage's, and checks what each expects. */
int turns_play(stage *self, const cubby_value *steps, cubby_error *error);

#endif
