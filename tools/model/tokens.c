/* Token counts by estimate: OpenAI-compatible servers have no common way to ask. */
#include "tools/model/model.h"

/* Counted in quarters, as a token is about four characters of Latin text. */
enum {
    TOKEN = 4,
    MESSAGE_FRAME = 4 * TOKEN,
    IMAGE = 1000 * TOKEN,
    FIRST_SYMBOL = 0x2000, /* From here on, symbols and CJK: about a token each. */
};

static int64_t weigh_text(cubby_text text) {
    int64_t weight = 0;
    while (text.size > 0) {
        uint32_t character = cubby_text_next(&text);
        weight += character >= FIRST_SYMBOL ? TOKEN : character >= 0x80 ? TOKEN / 2 : 1;
    }
    return weight;
}

static int64_t weigh(const cubby_value *value) {
    int64_t weight = weigh_text(cubby_as_text(value));
    for (size_t i = 0; i < cubby_count(value); i++) {
        if (!cubby_value_is(cubby_at(value, i), CUBBY_NULL)) {
            weight += TOKEN + weigh_text(cubby_key_at(value, i)) + weigh(cubby_at(value, i));
        }
    }
    return weight;
}

static int64_t weigh_message(const cubby_value *message) {
    const cubby_value *content = cubby_get(message, "content");
    int64_t weight = MESSAGE_FRAME + weigh_text(cubby_as_text(content)) +
                     weigh(cubby_get(message, "tool_calls")) +
                     weigh(cubby_get_path(message, "provider_specific_fields.reasoning_content"));
    for (size_t i = 0; i < cubby_count(content); i++) {
        const cubby_value *part = cubby_at(content, i);
        bool image = cubby_text_starts_with(cubby_get_text(part, "type"), "image");
        weight += image ? IMAGE : weigh_text(cubby_get_text(part, "text"));
    }
    return weight;
}

int64_t model_weigh_answer(const cubby_value *part) {
    const cubby_value *calls = cubby_get(part, "tool_calls");
    int64_t weight = weigh_text(cubby_get_text(part, "content")) +
                     weigh(cubby_get_path(part, "provider_specific_fields.reasoning_content"));
    for (size_t i = 0; i < cubby_count(calls); i++) {
        weight += weigh(cubby_get_path(cubby_at(calls, i), "function.arguments"));
    }
    return weight;
}

int64_t model_tokens_of_weight(int64_t weight) {
    return (weight + TOKEN - 1) / TOKEN;
}

int64_t model_count_tokens(const cubby_value *request) {
    const cubby_value *messages = cubby_get(request, "messages");
    const cubby_value *funcs = cubby_get(request, "funcs");
    int64_t weight = 0;
    for (size_t i = 0; i < cubby_count(messages); i++) {
        weight += weigh_message(cubby_at(messages, i));
    }
    for (size_t i = 0; i < cubby_count(funcs); i++) {
        const cubby_value *func = cubby_at(funcs, i);
        weight += MESSAGE_FRAME + weigh(cubby_get(func, "name")) +
                  weigh(cubby_get(func, "description")) + weigh(cubby_get(func, "parameters"));
    }
    return model_tokens_of_weight(weight);
}
