/* Names why a model server refused a request. Pure. */
#ifndef TOOLS_MODEL_REFUSAL_H
#define TOOLS_MODEL_REFUSAL_H

#include <cubby/value.h>

/* `status` is the HTTP status, or 0 for an error within a stream. `secret`, which may be NULL, is
 * kept out of the message. Gives CUBBY_BUSY for what is worth trying again. */
int refusal_explain(int64_t status, cubby_text body, const char *secret, cubby_error *error);

/* For HTTP 401. `variable` is where the key comes from, or NULL if none is meant for the server. */
int refusal_explain_key(const char *secret, const char *variable, cubby_error *error);

/* Whether a refusal is about reasoning or a signature that was sent back. */
bool refusal_names_fields(const cubby_error *refusal);

/* Whether it is DeepSeek's or Kimi's, for an assistant's message that has no reasoning. */
bool refusal_wants_reasoning(const cubby_error *refusal);

/* Appends the start of a server's text, fit for a one-line message and without `secret`. */
void refusal_quote(cubby_buffer *out, cubby_text text, const char *secret);

#endif
