/* Finds the largest length that every text may keep, so that short ones are left whole. */
#include "plugin/context/shorten.h"

#include "plugin/context/context.h"
#include "plugin/context/message.h"
#include "plugin/context/tokens.h"

#define MIN_TEXT_TOKENS 24
#define MAX_TEXT_BYTES (2 * CUBBY_MAX_MESSAGE_BYTES)

static const char GAP[] = " [...] ";
#define GAP_TOKENS 2

cubby_value *shorten_text(const cubby_value *string, int64_t cap) {
    cubby_text text = cubby_as_text(string);
    if (tokens_head(text, cap).size == text.size) {
        return cubby_value_ref(string);
    }
    /* About a quarter of the cap, at three or four bytes to a token. */
    cubby_text tail = cubby_text_tail_bytes(text, (size_t)cap / 4 * 3);
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_TEXT_BYTES);
    cubby_buffer_append_text(&out, tokens_head(text, cap - tokens_in_text(tail) - GAP_TOKENS));
    cubby_buffer_append_string(&out, GAP);
    cubby_buffer_append_text(&out, tail);
    return cubby_string_take(&out);
}

static cubby_value *short_content(const cubby_value *content, int64_t cap) {
    if (!cubby_value_is(content, CUBBY_ARRAY)) {
        return shorten_text(content, cap);
    }
    cubby_value *parts = cubby_value_copy(content);
    for (size_t i = 0; i < cubby_count(content); i++) {
        const cubby_value *part = cubby_at(content, i);
        if (part_is(part, "text")) {
            cubby_value *shorter = cubby_value_copy(part);
            cubby_object_set_take(shorter, "text", shorten_text(cubby_get(part, "text"), cap));
            cubby_array_set_take(parts, i, shorter);
        } else if (part_is_image(part) && cap < TOKENS_PER_IMAGE) {
            cubby_array_set_take(parts, i, part_image_left_out());
        }
    }
    return parts;
}

/* Arguments must stay JSON, so long ones go whole. */
static cubby_value *short_calls(const cubby_value *calls, int64_t cap) {
    cubby_value *shorter = cubby_value_copy(calls);
    for (size_t i = 0; i < cubby_count(calls); i++) {
        const cubby_value *function = cubby_get(cubby_at(calls, i), "function");
        if (tokens_in_text(cubby_get_text(function, "arguments")) > cap) {
            cubby_value *call = cubby_value_copy(cubby_at(calls, i));
            cubby_object_set_take(
                call, "function",
                CUBBY_OBJECT_OF({"name", cubby_value_ref(cubby_get(function, "name"))},
                                {"arguments", cubby_string("{\"left_out\":\"for room\"}")}));
            cubby_array_set_take(shorter, i, call);
        }
    }
    return shorter;
}

static cubby_value *short_message(const cubby_value *message, int64_t cap) {
    cubby_value *copy = cubby_value_copy(message);
    cubby_object_set_take(copy, "content", short_content(cubby_get(message, "content"), cap));
    const cubby_value *calls = cubby_get(message, "tool_calls");
    if (cubby_value_is(calls, CUBBY_ARRAY)) {
        cubby_object_set_take(copy, "tool_calls", short_calls(calls, cap));
    }
    const cubby_value *fields = cubby_get(message, "provider_specific_fields");
    const cubby_value *reasoning = cubby_get(fields, "reasoning_content");
    if (reasoning) {
        cubby_value *shorter = cubby_value_copy(fields);
        cubby_object_set_take(shorter, "reasoning_content", shorten_text(reasoning, cap));
        cubby_object_set_take(copy, "provider_specific_fields", shorter);
    }
    return copy;
}

int64_t entries_tokens(const cubby_value *entries) {
    int64_t tokens = 0;
    for (size_t i = 0; i < cubby_count(entries); i++) {
        tokens += tokens_estimate(entry_message(entries, i));
    }
    return tokens;
}

typedef int64_t cost_at_cap(const cubby_value *list, size_t index, int64_t cap);

static int64_t largest_cap(const cubby_value *list, cost_at_cap *cost, int64_t max_tokens) {
    int64_t low = MIN_TEXT_TOKENS, high = max_tokens;
    while (low < high) {
        int64_t cap = (low + high + 1) / 2, total = 0;
        for (size_t i = 0; i < cubby_count(list) && total <= max_tokens; i++) {
            total += cost(list, i, cap);
        }
        if (total <= max_tokens) {
            low = cap;
        } else {
            high = cap - 1;
        }
    }
    return low;
}

static int64_t entry_cost(const cubby_value *entries, size_t index, int64_t cap) {
    CUBBY_AUTO_VALUE cubby_value *message = short_message(entry_message(entries, index), cap);
    return tokens_estimate(message);
}

void shorten_entries(cubby_value *entries, int64_t max_tokens) {
    if (entries_tokens(entries) <= max_tokens) {
        return;
    }
    int64_t cap = largest_cap(entries, entry_cost, max_tokens);
    for (size_t i = 0; i < cubby_count(entries); i++) {
        cubby_value *entry = cubby_value_copy(cubby_at(entries, i));
        cubby_object_set_take(entry, "message", short_message(entry_message(entries, i), cap));
        cubby_array_set_take(entries, i, entry);
    }
}

static int64_t line_cost(const cubby_value *lines, size_t index, int64_t cap) {
    return tokens_in_text(tokens_head(cubby_as_text(cubby_at(lines, index)), cap)) + 1;
}

void shorten_to_excerpts(cubby_buffer *out, const cubby_value *lines, int64_t max_tokens) {
    int64_t cap = largest_cap(lines, line_cost, max_tokens), total = 0;
    cap = cap < SHORTEN_LINE_TOKENS ? SHORTEN_LINE_TOKENS : cap;
    size_t head = 0, tail = cubby_count(lines);
    for (bool newest = true; head < tail; newest = !newest) {
        if ((total += line_cost(lines, newest ? tail - 1 : head, cap)) > max_tokens) {
            break;
        }
        head += !newest;
        tail -= newest;
    }
    for (size_t i = 0; i < cubby_count(lines); i++) {
        if (i < head || i >= tail) {
            CUBBY_AUTO_VALUE cubby_value *line = shorten_text(cubby_at(lines, i), cap);
            cubby_buffer_append_text(out, cubby_as_text(line));
            cubby_buffer_append_string(out, "\n");
        }
    }
}
