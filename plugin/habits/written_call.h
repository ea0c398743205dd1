/* Finds a tool call that a model wrote into its text, while that text still streams. Pure. */
#ifndef PLUGIN_HABITS_WRITTEN_CALL_H
#define PLUGIN_HABITS_WRITTEN_CALL_H

#include <cubby/value.h>

/* Starts as zeros, but for the first two. */
struct written_call {
    const cubby_value *tools; /* Those on offer. With none, nothing is a call. */
    bool allows_examples;     /* A code block that follows other text is no call. */
    size_t clean;             /* The bytes before this are no part of a call, and may be shown. */
    bool found;               /* A call begins there. */
    bool in_block, in_span, in_reasoning;
};

/* Reads on in a text that only grows. Until it is `whole`, what may yet be a call is held back. */
void written_call_scan(struct written_call *scan, cubby_text text, bool whole);

#endif
