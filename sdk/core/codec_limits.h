/* The refusals that both encodings share, in the same words. */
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

/* Whether `value`, inside `depth` containers, can be written. */
static inline int codec_check(const cubby_value *value, int depth, cubby_error *error) {
    if (cubby_value_failed(value)) {
        return cubby_fail(error, CUBBY_NO_MEMORY, "a value was too large to build");
    }
    bool nests = cubby_value_is(value, CUBBY_ARRAY) || cubby_value_is(value, CUBBY_OBJECT);
    return nests && depth >= CUBBY_MAX_DEPTH ? codec_fail_depth(error) : 0;
}

#endif
