/* What both encodings share: their refusals, in the same words, and their strings. */
#ifndef SDK_CORE_CODEC_LIMITS_H
#define SDK_CORE_CODEC_LIMITS_H

#include "sdk/core/value_layout.h"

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
    cubby_value *name = name_find(text);
    if (name != NULL || cubby_text_is_utf8(text)) {
        return name ?: value_text(CUBBY_STRING, data, size);
    }
    cubby_buffer clean = cubby_buffer_init(3 * size);
    cubby_buffer_append_utf8(&clean, text);
    return cubby_string_take(&clean);
}

/* Whether `value`, which is not NULL, inside `depth` containers, can be written. */
static inline int codec_check(const cubby_value *value, int depth, cubby_error *error) {
    if (value->failed) {
        return cubby_fail(error, CUBBY_NO_MEMORY, "a value was too large to build");
    }
    bool nests = value->type == CUBBY_ARRAY || value->type == CUBBY_OBJECT;
    return nests && depth >= CUBBY_MAX_DEPTH ? codec_fail_depth(error) : 0;
}

/* As cubby_buffer_append(), but with no call while there is room: an encoder's pieces are tiny. */
static inline void codec_append(cubby_buffer *out, const void *data, size_t size) {
    if (out->failure == 0 && size < out->capacity - out->size) {
        memcpy(out->data + out->size, data, size);
        out->data[out->size += size] = '\0';
    } else {
        cubby_buffer_append(out, data, size);
    }
}

#endif
