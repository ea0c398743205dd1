/* Parts a model's answer from the reasoning that it wrote into the same text, between <think> and
 * </think> or another family's marks. A mark that the text only speaks of, in code, in quotes or
 * as a word of a sentence, stays. The text may come in pieces. One thread at a time. */
#ifndef CUBBY_REASONING_H
#define CUBBY_REASONING_H

#include <cubby/buffer.h>

typedef struct cubby_reasoning_filter {
    cubby_buffer answer; /* So far. */

    /* Whether `answer` can only grow now. Until then it may prove to be reasoning, since some
     * models write only the closing mark. Set it if the reasoning came in a field of its own. */
    bool settled;

    /* Private. */
    cubby_buffer text;
    size_t at, opened_at, weak_end, end_in_code;
    int open_kind;
    unsigned mentioned, unclosed;
    bool fenced, in_code, in_quotes, after_block;
} cubby_reasoning_filter;

#define CUBBY_AUTO_REASONING_FILTER CUBBY_CLEANUP(cubby_reasoning_filter_clear)
cubby_reasoning_filter cubby_reasoning_filter_init(size_t max_bytes);
void cubby_reasoning_filter_clear(cubby_reasoning_filter *filter);

/* Gives 0, or the failure of a buffer. */
int cubby_reasoning_filter_add(cubby_reasoning_filter *filter, cubby_text piece);

/* Completes and settles `answer`. `cut` says that the model was stopped before its end. */
void cubby_reasoning_filter_end(cubby_reasoning_filter *filter, bool cut);

#endif
