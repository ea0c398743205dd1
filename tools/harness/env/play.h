/* An episode at the terminal: a command a line, from stdin. */
#ifndef TOOLS_HARNESS_ENV_PLAY_H
#define TOOLS_HARNESS_ENV_PLAY_H

#include "tools/harness/env/trial_engine.h"

/* Blocks until the episode or the input ends. */
int env_play(trial_engine *boxes, const episode_request *request, cubby_error *error);

#endif
