/* Comparing, cutting and decoding borrowed text. */
#include <cubby/text.h>
#include <string.h>

cubby_text cubby_text_of(const char *string) {
    return string == NULL ? (cubby_text){"", 0} : (cubby_text){string, strlen(string)};
}

bool cubby_text_equals(cubby_text text, const char *string) {
    return text.size == strlen(string) &&
           (text.size == 0 || memcmp(text.data, string, text.size) == 0);
}

bool cubby_text_starts_with(cubby_text text, const char *prefix) {
    size_t size = strlen(prefix);
    return size == 0 || (text.size >= size && memcmp(text.data, prefix, size) == 0);
}

bool cubby_text_ends_with(cubby_text text, const char *suffix) {
    size_t size = strlen(suffix);
    return size == 0 ||
           (text.size >= size && memcmp(text.data + text.size - size, suffix, size) == 0);
}

bool cubby_text_has_nul(cubby_text text) {
    return text.size > 0 && memchr(text.data, '\0', text.size) != NULL;
}

bool cubby_text_is_word(cubby_text text, const char *word) {
    return text.size == strlen(word) &&
           (text.size == 0 || strncasecmp(text.data, word, text.size) == 0);
}

bool cubby_text_is_one_of(cubby_text text, const char *const *words) {
    while (*words && !cubby_text_is_word(text, *words)) {
        words++;
    }
    return *words != NULL;
}

static cubby_text skip(cubby_text text, size_t size) {
    return size == 0 ? text : (cubby_text){text.data + size, text.size - size};
}

static bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

cubby_text cubby_text_trim(cubby_text text) {
    while (text.size > 0 && is_space(text.data[0])) {
        text = skip(text, 1);
    }
    while (text.size > 0 && is_space(text.data[text.size - 1])) {
        text.size--;
    }
    return text;
}

cubby_text cubby_text_skip_bom(cubby_text text) {
    return cubby_text_starts_with(text, "\xEF\xBB\xBF") ? skip(text, 3) : text;
}

typedef struct sequence {
    size_t size;   /* Bytes that belong to it, at least 1. */
    size_t wanted; /* What its first byte calls for; 0 if that byte starts nothing. */
    uint32_t code_point;
} sequence;

static sequence sequence_at(cubby_text text) {
    const unsigned char *bytes = (const unsigned char *)text.data;
    unsigned first = bytes[0];
    if (first < 0x80) {
        return (sequence){1, 1, first};
    }
    if (first < 0xC2 || first > 0xF4) {
        return (sequence){1, 0, 0};
    }
    sequence found = {1, first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4, 0};
    found.code_point = first & (0x7Fu >> found.wanted);
    /* The second byte's range rules out overlong forms, surrogates and what is past U+10FFFF. */
    unsigned low = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
    unsigned high = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
    while (found.size < found.wanted && found.size < text.size && bytes[found.size] >= low &&
           bytes[found.size] <= high) {
        found.code_point = found.code_point << 6 | (bytes[found.size++] & 0x3Fu);
        low = 0x80;
        high = 0xBF;
    }
    return found;
}

uint32_t cubby_text_next(cubby_text *text) {
    sequence found = sequence_at(*text);
    *text = skip(*text, found.size);
    return found.size == found.wanted ? found.code_point : CUBBY_REPLACEMENT_CHARACTER;
}

bool cubby_text_is_utf8(cubby_text text) {
    while (text.size > 0) {
        uint64_t words[2];
        if (text.size >= sizeof words) {
            memcpy(words, text.data, sizeof words);
            if (((words[0] | words[1]) & 0x8080808080808080u) == 0) {
                text = skip(text, sizeof words);
                continue;
            }
        }
        sequence found = (unsigned char)text.data[0] < 0x80 ? (sequence){1, 1} : sequence_at(text);
        if (found.size != found.wanted) {
            return false;
        }
        text = skip(text, found.size);
    }
    return true;
}

size_t cubby_text_count_chars(cubby_text text) {
    size_t count = 0;
    for (; text.size > 0; count++) {
        cubby_text_next(&text);
    }
    return count;
}

cubby_text cubby_text_head_chars(cubby_text text, size_t max_chars) {
    if (text.size <= max_chars) {
        return text;
    }
    cubby_text rest = text;
    for (; rest.size > 0 && max_chars > 0; max_chars--) {
        cubby_text_next(&rest);
    }
    return (cubby_text){text.data, text.size - rest.size};
}

static bool is_continuation(char c) {
    return ((unsigned char)c & 0xC0) == 0x80;
}

cubby_text cubby_text_whole_chars(cubby_text text) {
    for (size_t back = 1; back <= 3 && back <= text.size; back++) {
        if (!is_continuation(text.data[text.size - back])) {
            sequence last = sequence_at(skip(text, text.size - back));
            text.size -= last.size == back && last.wanted > back ? back : 0;
            break;
        }
    }
    return text;
}

cubby_text cubby_text_head_bytes(cubby_text text, size_t max_bytes) {
    if (text.size <= max_bytes) {
        return text;
    }
    return cubby_text_whole_chars((cubby_text){text.data, max_bytes});
}

cubby_text cubby_text_tail_bytes(cubby_text text, size_t max_bytes) {
    if (text.size <= max_bytes) {
        return text;
    }
    text = skip(text, text.size - max_bytes);
    for (int i = 0; i < 3 && text.size > 0 && is_continuation(text.data[0]); i++) {
        text = skip(text, 1);
    }
    return text;
}
