/* One answer of a model, joined from its chunks. Pure. */
#ifndef PLUGIN_MODEL_ANSWER_H
#define PLUGIN_MODEL_ANSWER_H

#include <cubby/value.h>

#define ANSWER_MAX_CALLS 128
#define ANSWER_MAX_BYTES ((size_t)8 << 20)

struct answer_call {
    cubby_value *id, *name, *fields;
    cubby_buffer arguments;
};

struct answer {
    cubby_buffer text, reasoning;
    cubby_value *fields;
    struct answer_call calls[ANSWER_MAX_CALLS];
    size_t call_count, argument_bytes;
    struct answer_call *last_at[ANSWER_MAX_CALLS]; /* By position in a chunk. */
    bool committed;                                /* It has said something: no fallback now. */
    bool final;
};

#define AUTO_ANSWER CUBBY_CLEANUP(answer_clear)
void answer_init(struct answer *answer);
void answer_clear(struct answer *answer);

/* Adds an increment; or a whole message, in which each tool call is complete. */
int answer_add_chunk(struct answer *answer, const cubby_value *chunk, cubby_error *error);
int answer_add_message(struct answer *answer, const cubby_value *message, cubby_error *error);

/* The assistant message. Each call has an id of its own; one with no name is left out. */
cubby_value *answer_message(const struct answer *answer);

#endif
