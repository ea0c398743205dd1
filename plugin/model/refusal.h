/* What a host's words say about a model's failure. They often say nothing. Pure. */
#ifndef PLUGIN_MODEL_REFUSAL_H
#define PLUGIN_MODEL_REFUSAL_H

#include <cubby/error.h>
#include <stdint.h>

enum refusal {
    REFUSAL_UNEXPLAINED,
    REFUSAL_TOO_LONG,
    REFUSAL_UNRELATED, /* To the window, although a smaller request might pass. */
};

enum refusal refusal_read(const cubby_error *error);

/* The window in tokens, if the host names it; else 0. */
int64_t refusal_window(const cubby_error *error);

#endif
