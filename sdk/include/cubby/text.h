/* Borrowed runs of bytes, and UTF-8 over them. Pure functions, for any thread. */
#ifndef CUBBY_TEXT_H
#define CUBBY_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Text from outside may hold NUL or broken UTF-8, so it carries its length. */
typedef struct cubby_text {
    const char *data;
    size_t size;
} cubby_text;

#define CUBBY_REPLACEMENT_CHARACTER 0xFFFDu

/* A C string as text. NULL gives empty text. */
cubby_text cubby_text_of(const char *string);

bool cubby_text_equals(cubby_text text, const char *string);
bool cubby_text_starts_with(cubby_text text, const char *prefix);
bool cubby_text_ends_with(cubby_text text, const char *suffix);
bool cubby_text_has_nul(cubby_text text);

/* Whether it is the word, or one of the words, whatever the case of its ASCII letters. `words` ends
 * with NULL. */
bool cubby_text_is_word(cubby_text text, const char *word);
bool cubby_text_is_one_of(cubby_text text, const char *const *words);
#define CUBBY_TEXT_IS_ONE_OF(text, ...) \
    cubby_text_is_one_of((text), (const char *const[]){__VA_ARGS__, NULL})

/* Without ASCII white space at either end. */
cubby_text cubby_text_trim(cubby_text text);

/* Without a leading UTF-8 byte order mark. */
cubby_text cubby_text_skip_bom(cubby_text text);

/* Takes one code point off the front of non-empty text. Broken bytes give U+FFFD, in the
 * groups that Unicode recommends and Python uses. */
uint32_t cubby_text_next(cubby_text *text);

bool cubby_text_is_utf8(cubby_text text);
size_t cubby_text_count_chars(cubby_text text);

/* The first `max_chars` code points. */
cubby_text cubby_text_head_chars(cubby_text text, size_t max_chars);

/* The longest start, or end, of at most `max_bytes` that splits no character. */
cubby_text cubby_text_head_bytes(cubby_text text, size_t max_bytes);
cubby_text cubby_text_tail_bytes(cubby_text text, size_t max_bytes);

/* Without a last character whose remaining bytes have not come yet. For streams. */
cubby_text cubby_text_whole_chars(cubby_text text);

#endif
