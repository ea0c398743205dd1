/* Names why a model server refused a request. Pure. */
#ifndef TOOLS_MODEL_REFUSAL_H
#define TOOLS_MODEL_REFUSAL_H

#include <cubby/value.h>

/* `status` is the HTTP status, or 0 for an error within a stream. `secret`, which may be NULL, is
 * kept out of the message. Gives CUBBY_BUSY for what is worth trying again. */
int refusal_explain(int64_t status, cubby_text body, const char *secret, cubby_error *error);

/* Appends the start of a server's text, fit for a one-line message and without `secret`. */
void refusal_quote(cubby_buffer *out, cubby_text text, const char *secret);

#endif
