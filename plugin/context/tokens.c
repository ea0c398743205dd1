/* Token estimates, for when the host cannot count or need not be asked. */
#include "plugin/context/tokens.h"

#include "plugin/context/message.h"

#include <ctype.h>

#define MAX_TOKENS_PER_IMAGE 8000

/* Punctuation, symbols, CJK and emoji all lie from U+2000 up; Hangul jamo are the exception. Most
 * open models also spend a token on each digit, which makes tables dear. */
static int64_t quarters_of(uint32_t character) {
    bool whole = character >= 0x2000 || (character >= 0x1100 && character <= 0x11FF) ||
                 (character >= '0' && character <= '9');
    return whole ? 4 : 1;
}

int64_t tokens_in_text(cubby_text text) {
    int64_t quarters = 0;
    while (text.size > 0) {
        quarters += quarters_of(cubby_text_next(&text));
    }
    return (quarters + 3) / 4;
}

cubby_text tokens_head(cubby_text text, int64_t max_tokens) {
    cubby_text rest = text, head = {text.data, 0};
    int64_t quarters = 0;
    while (rest.size > 0 && (quarters += quarters_of(cubby_text_next(&rest))) <= 4 * max_tokens) {
        head.size = text.size - rest.size;
    }
    return head;
}

static int64_t bytes_in_text(cubby_text text) {
    return (int64_t)text.size + 2;
}

static int64_t words_in_text(cubby_text text) {
    int64_t halves = 0;
    for (int kind, last = 0; text.size > 0; last = kind) {
        uint32_t character = cubby_text_next(&text);
        /* The halves that a run of this kind is worth. */
        kind = character <= ' ' ? 0 : character < 0x80 && !isalnum((int)character) ? 1 : 2;
        halves += character >= 0x2E80 ? 1 : kind != last ? kind : 0;
    }
    return halves / 2;
}

static int64_t weigh(const cubby_value *value, int64_t (*of_text)(cubby_text), int64_t image) {
    cubby_type type = cubby_value_type(value);
    if (type != CUBBY_ARRAY && type != CUBBY_OBJECT) {
        return type == CUBBY_STRING ? of_text(cubby_as_text(value)) : type != CUBBY_NULL;
    }
    if (part_is_image(value)) {
        return image;
    }
    if (part_is_file(value)) {
        return of_text(cubby_get_text(value, "file_name")) + 1; /* Hosts keep files from models. */
    }
    int64_t tokens = 0;
    for (size_t i = 0; i < cubby_count(value); i++) {
        const cubby_value *member = cubby_at(value, i);
        if (cubby_value_type(member) != CUBBY_NULL) {
            tokens += weigh(member, of_text, image);
            tokens += type == CUBBY_OBJECT ? of_text(cubby_key_at(value, i)) : 0;
        }
    }
    return tokens;
}

int64_t tokens_estimate(const cubby_value *value) {
    return weigh(value, tokens_in_text, TOKENS_PER_IMAGE);
}

/* Servers may drop the reasoning of earlier answers. */
int64_t tokens_at_least(const cubby_value *list) {
    int64_t tokens = weigh(list, words_in_text, 0);
    for (size_t i = 0; i < cubby_count(list); i++) {
        tokens -= weigh(cubby_get(cubby_at(list, i), "provider_specific_fields"), words_in_text, 0);
    }
    return tokens;
}

int64_t tokens_at_most(const cubby_value *value) {
    return weigh(value, bytes_in_text, MAX_TOKENS_PER_IMAGE);
}
