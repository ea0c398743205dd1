/* Knows a request that is over the model's window by a server's words for it. Any thread. */
#ifndef TOOLS_MODEL_OVERFLOW_H
#define TOOLS_MODEL_OVERFLOW_H

#include <cubby/value.h>

/* `words` is an error's message, code or type. */
bool overflow_is_named(const char *words);

/* The window that the message of an overflow names, in tokens, or 0. */
int64_t overflow_window(const char *message);

/* CUBBY_TOO_LARGE, in the form that plugins read. `window` is 0 if it is not known. */
int overflow_fail(int64_t window, const char *cause, cubby_error *error);

#endif
