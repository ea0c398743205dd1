/* Removes <think> blocks from text that arrives in pieces. One thread at a time. */
#ifndef TOOLS_MODEL_THINK_H
#define TOOLS_MODEL_THINK_H

#include <cubby/buffer.h>

/* Zero is the start. */
typedef struct think_filter {
    bool inside;
    bool just_closed; /* The white space after a block goes with it. */
    size_t matched;   /* Bytes held back, because they may begin the next tag. */
} think_filter;

void think_filter_feed(think_filter *filter, cubby_text text, cubby_buffer *out);

/* Appends what was held back. */
void think_filter_end(think_filter *filter, cubby_buffer *out);

#endif
