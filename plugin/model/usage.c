/* Sums whatever numbers a provider reports, at any depth. */
#include "plugin/model/usage.h"

/* Later turns are still summed, but not listed, so that the ending fits a frame. */
#define MAX_LISTED_TURNS 500

void usage_clear(struct usage *usage) {
    cubby_value_clear(&usage->sums);
    cubby_value_clear(&usage->turns);
}

/* NULL if `more` holds nothing to add. */
static cubby_value *sum_of(const cubby_value *sum, const cubby_value *more) {
    int64_t whole = 0;
    switch (cubby_value_type(more)) {
    case CUBBY_INT:
        if (!cubby_value_is(sum, CUBBY_FLOAT) &&
            !__builtin_add_overflow(cubby_as_int(sum, 0), cubby_as_int(more, 0), &whole)) {
            return cubby_int(whole);
        }
        __attribute__((fallthrough));
    case CUBBY_FLOAT:
        return cubby_float(cubby_as_float(sum, 0) + cubby_as_float(more, 0));
    case CUBBY_OBJECT:
        break;
    default:
        return NULL;
    }
    cubby_value *sums = cubby_value_is(sum, CUBBY_OBJECT) ? cubby_value_copy(sum) : cubby_object();
    for (size_t i = 0; i < cubby_count(more); i++) {
        cubby_text key = cubby_key_at(more, i);
        cubby_value *member = sum_of(cubby_get_text_key(sums, key), cubby_at(more, i));
        if (member) {
            cubby_object_set_text_take(sums, key, member);
        }
    }
    return sums;
}

static int64_t count_of(const cubby_value *reported, const char *key) {
    int64_t count = cubby_get_int(reported, key, 0);
    return count > 0 && count <= INT32_MAX ? count : 0;
}

void usage_add(struct usage *usage, const cubby_value *reported) {
    usage->model_calls++;
    usage->prompt_tokens = count_of(reported, "prompt_tokens");
    if (!cubby_value_is(reported, CUBBY_OBJECT) || cubby_count(reported) == 0) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *before = usage->sums;
    usage->sums = sum_of(before, reported);
    if (!usage->turns) {
        usage->turns = cubby_array();
    }
    if (cubby_count(usage->turns) < MAX_LISTED_TURNS) {
        cubby_array_push_take(usage->turns, cubby_value_ref(reported));
    }
}

cubby_value *usage_total(const struct usage *usage) {
    if (!usage->sums) {
        return NULL;
    }
    cubby_value *total = cubby_value_copy(usage->sums);
    cubby_object_set_take(total, "model_calls", cubby_int(usage->model_calls));
    cubby_object_set_take(total, "turns", cubby_value_ref(usage->turns));
    return total;
}

int64_t usage_turn_tokens(const cubby_value *reported) {
    int64_t total = count_of(reported, "total_tokens"),
            prompt = count_of(reported, "prompt_tokens");
    return total > 0 || prompt == 0 ? total : prompt + count_of(reported, "completion_tokens");
}
