/* Sizes in tokens, without a tokenizer. Pure. */
#ifndef PLUGIN_CONTEXT_TOKENS_H
#define PLUGIN_CONTEXT_TOKENS_H

#include <cubby/value.h>

#define TOKENS_PER_IMAGE 1000

/* A token for each digit, CJK character or symbol, and for every four other characters. */
int64_t tokens_in_text(cubby_text text);

/* The longest start of a text within that many tokens. */
cubby_text tokens_head(cubby_text text, int64_t max_tokens);

/* The same estimate for messages or tool schemas. A list costs the sum of its items. */
int64_t tokens_estimate(const cubby_value *value);

/* What tokenizers hardly go below: a token for each word, and for two CJK characters. */
int64_t tokens_at_least(const cubby_value *list);

/* What no tokenizer exceeds: a token for each byte. Under it, there is no need to count. */
int64_t tokens_at_most(const cubby_value *value);

#endif
