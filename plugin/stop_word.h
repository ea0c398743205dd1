/* Whether a message says only "stop". Pure. */
#ifndef PLUGIN_STOP_WORD_H
#define PLUGIN_STOP_WORD_H

#include <cubby/text.h>

/* In the main languages and any case, with any punctuation, mentions and a word such as "please".
 * A message that says more, such as "stop at row 10", is for the model. */
bool stop_word_is_all(cubby_text message);

#endif
