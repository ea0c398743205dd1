/* Turns a provider's chat completion, chunk by chunk, into the items of invoke_llm_stream. It does
 * no I/O and trusts nothing in a chunk. One thread at a time. */
#ifndef TOOLS_MODEL_COMPLETION_H
#define TOOLS_MODEL_COMPLETION_H

#include "tools/model/model.h"

#include <cubby/reasoning.h>

#define COMPLETION_MAX_CALLS 256

/* The provider field that notes under which other name the reasoning came, to send it back so. */
#define COMPLETION_REASONING_NAME "reasoning_name"

typedef struct completion {
    /* Set these, and leave the rest zero. */
    model_sink sink;
    void *user;
    bool remove_think;
    const char *secret; /* Kept out of errors; may be NULL. */

    bool has_output; /* The sink has been given something. */
    bool in_reasoning;
    cubby_reasoning_filter filter; /* With `remove_think`. */
    size_t filter_shown;
    cubby_value *finish_reason; /* NULL until the provider gives one. */
    cubby_value *usage;
    cubby_value *fields;
    cubby_value *calls[COMPLETION_MAX_CALLS]; /* {index, given_id, id, name, fields} */
    size_t call_count;
} completion;

#define AUTO_COMPLETION CUBBY_CLEANUP(completion_clear)
void completion_clear(completion *reply);

/* Takes a chat.completion.chunk, or a whole chat.completion. An error in it is named as
 * refusal_explain() does. */
int completion_add(completion *reply, const cubby_value *chunk, cubby_error *error);

/* Sends the one final chunk, and the usage. */
int completion_end(completion *reply, cubby_error *error);

#endif
