/* One reply of a script, as docs/testing.md describes it. */
#ifndef TOOLS_MODEL_REPLY_H
#define TOOLS_MODEL_REPLY_H

#include "tools/model/model.h"

/* A shape_checker. */
int reply_check(const cubby_value *reply, cubby_error *error);

/* Streams a reply whose placeholders are filled, through the parser that a server's go through. */
int reply_play(const cubby_value *reply, const model_call *call, model_sink sink, void *user,
               cubby_error *error);

#endif
