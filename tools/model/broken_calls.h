/* Reads tool calls that a model wrote as JSON with the closing brackets wrong. Pure. */
#ifndef TOOLS_MODEL_BROKEN_CALLS_H
#define TOOLS_MODEL_BROKEN_CALLS_H

#include <cubby/value.h>

/* Gives [{name, arguments}], or NULL unless every call in `text` has one sure reading. The model
 * must have ended the text itself. */
cubby_value *broken_calls_mend(cubby_text text);

#endif
