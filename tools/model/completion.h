/* Turns a provider's chat completion, chunk by chunk, into the items of invoke_llm_stream. It does
 * no I/O and trusts nothing in a chunk. One thread at a time. */
#ifndef TOOLS_MODEL_COMPLETION_H
#define TOOLS_MODEL_COMPLETION_H

#include "tools/model/model.h"

#include <cubby/reasoning.h>

#define COMPLETION_MAX_CALLS 256

/* The provider field that notes under which other name the reasoning came, to send it back so. */
#define COMPLETION_REASONING_NAME "reasoning_name"

/* The provider field that says which server the others are private to. */
#define COMPLETION_ORIGIN "origin"

/* The provider field in which a dialect lists a reply's items in their order, to send them back. */
#define COMPLETION_ITEMS "output_items"

typedef struct completion {
    /* Set these, and leave the rest zero. */
    model_sink sink;
    void *user;
    bool remove_think;
    const char *secret; /* Kept out of errors; may be NULL. */
    const char *origin; /* May be NULL. */
    int64_t window;     /* If not 0, a prompt of this many tokens is one that the server cut. */

    /* For a dialect's own use. */
    int64_t counts[5];
    bool streamed_text, streamed_reasoning; /* Of the item in progress. */
    bool has_text, has_items, lost_reasoning;
    cubby_buffer unparsed;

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

/* The parts of a chunk, one at a time. NULL or an empty word changes nothing. */
int completion_add_delta_take(completion *reply, cubby_value *delta, cubby_error *error);
void completion_set_finish(completion *reply, const char *reason);

/* Usage as chat completions has it. `prompt` includes the tokens of the cache. */
typedef struct completion_tokens {
    int64_t prompt, cached, cache_write, completion, reasoning;
} completion_tokens;
void completion_set_tokens(completion *reply, completion_tokens tokens);

/* The count at a path of a server's usage, or 0 if there is no sound one. */
int64_t completion_count(const cubby_value *usage, const char *path);

/* Fails for the error that an event or a document holds, as refusal_explain() does. */
int completion_fail(const completion *reply, const cubby_value *holder, cubby_error *error);

/* Sends the one final chunk, and the usage. */
int completion_end(completion *reply, cubby_error *error);

#endif
