/* What both encodings share: their refusals, in the same words, and their strings. */
#ifndef SDK_CORE_CODEC_LIMITS_H
#define SDK_CORE_CODEC_LIMITS_H

#include <cubby/value.h>

static inline int codec_fail_depth(cubby_error *error) {
    return cubby_fail(error, CUBBY_TOO_LARGE, "values are nested deeper than the limit of %d",
                      CUBBY_MAX_DEPTH);
}

static inline int codec_fail_count(cubby_error *error) {
    return cubby_fail(error, CUBBY_TOO_LARGE, "there are more values than the limit of %d",
                      CUBBY_MAX_VALUES);
}

/* A string that was read, with what is not UTF-8 replaced. */
static inline cubby_value *codec_string(const char *data, size_t size) {
    cubby_text text = {data, size};
    if (cubby_text_is_utf8(text)) {
        return cubby_string_text(text);
    }
    cubby_buffer clean = cubby_buffer_init(3 * size);
    cubby_buffer_append_utf8(&clean, text);
    return cubby_string_take(&clean);
}

/* Whether `value`, inside `depth` containers, can be written. */
static inline int codec_check(const cubby_value *value, int depth, cubby_error *error) {
    if (cubby_value_failed(value)) {
        return cubby_fail(error, CUBBY_NO_MEMORY, "a value was too large to build");
    }
    bool nests = cubby_value_is(value, CUBBY_ARRAY) || cubby_value_is(value, CUBBY_OBJECT);
    return nests && depth >= CUBBY_MAX_DEPTH ? codec_fail_depth(error) : 0;
}

#endif
