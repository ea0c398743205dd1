/* Joins the pieces in which signed reasoning is streamed: a signature holds only for the whole. */
#ifndef TOOLS_MODEL_FRAGMENTS_H
#define TOOLS_MODEL_FRAGMENTS_H

#include <cubby/value.h>

/* Takes OpenRouter's `reasoning_details` or Anthropic's blocks. Items of other types stay as they
 * are. Pure. */
cubby_value *fragments_join(const cubby_value *fragments);

#endif
