/* One reply of a script, as docs/testing.md describes it. */
#ifndef TOOLS_MODEL_REPLY_H
#define TOOLS_MODEL_REPLY_H

#include "sdk/core/fields.h"
#include "tools/model/model.h"

/* What a reply may be. */
extern const field reply_field;

/* Streams a reply whose placeholders are filled, through the parser that a server's go through. */
int reply_play(const cubby_value *reply, const model_call *call, model_sink sink, void *user,
               cubby_error *error);

#endif
