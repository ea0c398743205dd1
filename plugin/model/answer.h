/* One answer of a model, joined from its chunks. Pure. */
#ifndef PLUGIN_MODEL_ANSWER_H
#define PLUGIN_MODEL_ANSWER_H

#include <cubby/reasoning.h>
#include <cubby/value.h>

#define ANSWER_MAX_CALLS 128
#define ANSWER_MAX_BYTES ((size_t)8 << 20)

struct answer_call {
    cubby_value *id, *given_id, *name, *fields;
    cubby_buffer arguments;
};

struct answer {
    bool remove_think;
    cubby_buffer text, reasoning; /* `text` only grows, and may be shown as it does. */
    cubby_reasoning_filter filter;
    bool copied, in_copy; /* The host has copied reasoning into the text; and not closed it. */
    cubby_value *fields;
    struct answer_call calls[ANSWER_MAX_CALLS];
    size_t call_count, argument_bytes;
    struct answer_call *last_at[ANSWER_MAX_CALLS]; /* By position in a chunk. */
    bool committed;                                /* It has said something: no fallback now. */
    bool final;
    const char *cut; /* Once it has ended: what to tell the user if it is not whole, or NULL. */
};

#define AUTO_ANSWER CUBBY_CLEANUP(answer_clear)
void answer_init(struct answer *answer, bool remove_think);
void answer_clear(struct answer *answer);

/* Adds an increment; or a whole message, in which each tool call is complete. */
int answer_add_chunk(struct answer *answer, const cubby_value *chunk, cubby_error *error);
int answer_add_message(struct answer *answer, const cubby_value *message, cubby_error *error);

/* After the last chunk: releases the text that was held back, and sets `cut`. */
void answer_end(struct answer *answer);

/* Ends the text with `cut`, unless the answer goes on with tool calls. */
void answer_tell_cut(struct answer *answer);

/* For an answer whose stream failed: its text with a notice that it was cut, or NULL for no text.
 */
cubby_value *answer_broken_off(const struct answer *answer);

/* The assistant message. Each call has an id of its own; one with no name is left out. */
cubby_value *answer_message(const struct answer *answer);

#endif
