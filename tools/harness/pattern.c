/* Matching descends with a chain of places, so that only a failure pays for its message. */
#include "tools/harness/pattern.h"

#include "sdk/core/fields.h"
#include "tools/model/placeholder.h"

#include <cubby/encoding.h>
#include <regex.h>
#include <string.h>

enum {
    SHOWN_STRING_BYTES = 600,
    SHOWN_ITEMS = 40,
    SHOWN_BYTES = 6000,
};

typedef struct place {
    const struct place *parent;
    const char *name; /* NULL for an array's item. */
    size_t index;
    cubby_buffer *report; /* NULL while only trying. */
} place;

static const place trying = {0};

static bool match(const cubby_value *pattern, const cubby_value *actual, const place *at);

static cubby_value *shortened(const cubby_value *value) {
    cubby_text text = cubby_as_text(value);
    if (text.size > SHOWN_STRING_BYTES) {
        cubby_text head = cubby_text_head_bytes(text, SHOWN_STRING_BYTES / 2);
        cubby_text tail = cubby_text_tail_bytes(text, SHOWN_STRING_BYTES / 2);
        return cubby_string_printf("%.*s[... %zu bytes ...]%s", (int)head.size, head.data,
                                   text.size - head.size - tail.size, tail.data);
    }
    cubby_value *copy = cubby_value_copy(value);
    size_t count = cubby_count(value);
    for (size_t i = 0; i < count; i++) {
        if (cubby_value_is(value, CUBBY_ARRAY)) {
            cubby_array_set_take(copy, i, shortened(cubby_at(value, i)));
        } else {
            cubby_object_set_text_take(copy, cubby_key_at(value, i), shortened(cubby_at(value, i)));
        }
    }
    if (cubby_value_is(value, CUBBY_ARRAY) && count > SHOWN_ITEMS) {
        cubby_array_remove(copy, SHOWN_ITEMS / 2, count - SHOWN_ITEMS);
        cubby_array_insert_take(copy, SHOWN_ITEMS / 2,
                                cubby_string_printf("[... %zu items ...]", count - SHOWN_ITEMS));
    }
    return copy;
}

void pattern_show(cubby_buffer *out, const cubby_value *value) {
    CUBBY_AUTO_VALUE cubby_value *brief = shortened(value);
    CUBBY_AUTO_VALUE cubby_value *json = value ? cubby_json_string(brief) : cubby_string("nothing");
    cubby_buffer_append_text(out, cubby_as_text(json));
}

static void show_place(const place *at) {
    if (at->parent) {
        show_place(at->parent);
    }
    if (at->name) {
        cubby_buffer_printf(at->report, "%s%s", at->parent ? "." : "", at->name);
    } else {
        cubby_buffer_printf(at->report, "[%zu]", at->index);
    }
}

static void show_line(cubby_buffer *report, const char *label, const cubby_value *value) {
    CUBBY_AUTO_BUFFER cubby_buffer shown = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    pattern_show(&shown, value);
    cubby_text head = cubby_text_head_bytes(cubby_buffer_text(&shown), SHOWN_BYTES);
    cubby_buffer_printf(report, "%s%.*s%s\n", label, (int)head.size, head.data,
                        head.size < shown.size ? " ..." : "");
}

static bool differ(const place *at, const cubby_value *expected, const cubby_value *actual) {
    if (at->report) {
        cubby_buffer_append_string(at->report, "  ");
        show_place(at);
        show_line(at->report, "\n    expected: ", expected);
        show_line(at->report, "    actual:   ", actual);
    }
    return false;
}

static bool has_text(const cubby_value *value, cubby_text wanted) {
    cubby_text text = cubby_as_text(value);
    bool found = text.size > 0 && memmem(text.data, text.size, wanted.data, wanted.size);
    for (size_t i = 0; i < cubby_count(value) && !found; i++) {
        found = has_text(cubby_at(value, i), wanted);
    }
    return found;
}

static bool all_found_are(bool truth, const cubby_value *wanted, const cubby_value *actual) {
    CUBBY_AUTO_VALUE cubby_value *json =
        cubby_value_is(actual, CUBBY_STRING) ? NULL : cubby_json_string(actual);
    bool several = cubby_value_is(wanted, CUBBY_ARRAY);
    for (size_t i = 0; i < (several ? cubby_count(wanted) : 1); i++) {
        const cubby_value *one = several ? cubby_at(wanted, i) : wanted;
        CUBBY_AUTO_VALUE cubby_value *spelled =
            cubby_value_is(one, CUBBY_STRING) ? cubby_value_ref(one) : cubby_json_string(one);
        cubby_text text = cubby_as_text(spelled);
        if ((has_text(actual, text) || has_text(json, text)) != truth) {
            return false;
        }
    }
    return actual != NULL;
}

static bool test_contains(const cubby_value *wanted, const cubby_value *actual) {
    return all_found_are(true, wanted, actual);
}

static bool test_lacks(const cubby_value *wanted, const cubby_value *actual) {
    return all_found_are(false, wanted, actual);
}

/* As regexec(): 0 if it matches. */
static int search(const cubby_value *expression, const char *text) {
    regex_t compiled;
    int code = regcomp(&compiled, cubby_as_text(expression).data, REG_EXTENDED | REG_NOSUB);
    if (code == 0) {
        code = regexec(&compiled, text, 0, NULL, 0);
        regfree(&compiled);
    }
    return code;
}

static bool test_matches(const cubby_value *expression, const cubby_value *actual) {
    return cubby_value_is(actual, CUBBY_STRING) &&
           search(expression, cubby_as_text(actual).data) == 0;
}

static bool is_number(const cubby_value *value) {
    return cubby_value_is(value, CUBBY_INT) || cubby_value_is(value, CUBBY_FLOAT);
}

static bool test_min(const cubby_value *bound, const cubby_value *actual) {
    return is_number(bound) && is_number(actual) &&
           cubby_as_float(actual, 0) >= cubby_as_float(bound, 0);
}

static bool test_max(const cubby_value *bound, const cubby_value *actual) {
    return test_min(actual, bound);
}

static bool test_count(const cubby_value *pattern, const cubby_value *actual) {
    size_t count = cubby_count(actual) + cubby_text_count_chars(cubby_as_text(actual));
    CUBBY_AUTO_VALUE cubby_value *number = cubby_int((int64_t)count);
    return actual && match(pattern, number, &trying);
}

static bool test_has(const cubby_value *patterns, const cubby_value *actual) {
    size_t found = 0;
    for (size_t i = 0; i < cubby_count(actual) && found < cubby_count(patterns); i++) {
        found += match(cubby_at(patterns, found), cubby_at(actual, i), &trying);
    }
    return found == cubby_count(patterns);
}

static bool test_not(const cubby_value *pattern, const cubby_value *actual) {
    return !match(pattern, actual, &trying);
}

static bool test_or(const cubby_value *patterns, const cubby_value *actual) {
    bool matched = false;
    for (size_t i = 0; i < cubby_count(patterns) && !matched; i++) {
        matched = match(cubby_at(patterns, i), actual, &trying);
    }
    return matched;
}

static bool descend_and(const cubby_value *patterns, const cubby_value *actual, const place *at) {
    bool matched = true;
    for (size_t i = 0; i < cubby_count(patterns) && matched; i++) {
        matched = match(cubby_at(patterns, i), actual, at);
    }
    return matched;
}

static bool descend_all(const cubby_value *pattern, const cubby_value *actual, const place *at) {
    for (size_t i = 0; i < cubby_count(actual); i++) {
        if (!match(pattern, cubby_at(actual, i), &(place){at, NULL, i, at->report})) {
            return false;
        }
    }
    return cubby_value_is(actual, CUBBY_ARRAY) || differ(at, pattern, actual);
}

static bool descend_none(const cubby_value *pattern, const cubby_value *actual, const place *at) {
    CUBBY_AUTO_VALUE cubby_value *opposite = CUBBY_OBJECT_OF({"$not", cubby_value_ref(pattern)});
    return descend_all(opposite, actual, at);
}

static bool descend_json(const cubby_value *pattern, const cubby_value *actual, const place *at) {
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    const place inside = {at, "$json", 0, at->report};
    cubby_json_parse(cubby_as_text(actual), &parsed, NULL);
    return parsed ? match(pattern, parsed, &inside) : differ(&inside, pattern, actual);
}

static int check_expression(const cubby_value *expression, cubby_error *error) {
    int code = search(expression, "");
    if (code != 0 && code != REG_NOMATCH && !strstr(cubby_as_text(expression).data, "${{")) {
        return cubby_fail(error, CUBBY_INVALID, "not a POSIX extended regular expression");
    }
    return 0;
}

#define PATTERN FIELD_ANY, .check = pattern_check
#define PATTERNS FIELD_ARRAY, .check = pattern_check

static const struct pattern_operator {
    field key;
    bool (*test)(const cubby_value *argument, const cubby_value *actual);
    /* For those that report a difference deeper down. */
    bool (*descend)(const cubby_value *argument, const cubby_value *actual, const place *at);
} operators[] = {
    {{"$contains", FIELD_ANY_STRING | FIELD_ARRAY}, test_contains},
    {{"$lacks", FIELD_ANY_STRING | FIELD_ARRAY}, test_lacks},
    {{"$matches", FIELD_ANY_STRING, .check = check_expression}, test_matches},
    {{"$min", FIELD_ANY}, test_min},
    {{"$max", FIELD_ANY}, test_max},
    {{"$count", PATTERN}, test_count},
    {{"$has", PATTERNS}, test_has},
    {{"$not", PATTERN}, test_not},
    {{"$or", PATTERNS}, test_or},
    {{"$equals", FIELD_ANY}, cubby_value_equals},
    {{"$and", PATTERNS}, NULL, descend_and},
    {{"$all", PATTERN}, NULL, descend_all},
    {{"$none", PATTERN}, NULL, descend_none},
    {{"$json", PATTERN}, NULL, descend_json},
    {{"$is", PATTERN}, NULL, match},
    {{"$where", PATTERN}},
};

static bool is_operator(cubby_text key) {
    return cubby_text_starts_with(key, "$") && !cubby_text_starts_with(key, "${{");
}

static bool match_member(cubby_text key, const cubby_value *argument, const cubby_value *actual,
                         const place *at) {
    for (size_t i = 0; is_operator(key) && i < CUBBY_COUNT(operators); i++) {
        if (!cubby_text_equals(key, operators[i].key.name)) {
            continue;
        }
        if (operators[i].descend) {
            return operators[i].descend(argument, actual, at);
        }
        if (!operators[i].test || operators[i].test(argument, actual)) {
            return true;
        }
        CUBBY_AUTO_VALUE cubby_value *one = CUBBY_OBJECT_OF({key.data, cubby_value_ref(argument)});
        return differ(at, one, actual);
    }
    const cubby_value *member = cubby_value_is(actual, CUBBY_ARRAY)
                                    ? placeholder_find(actual, key)
                                    : cubby_get_text_key(actual, key);
    return match(argument, member, &(place){at, key.data, 0, at->report});
}

static bool match_object(const cubby_value *pattern, const cubby_value *actual, const place *at) {
    const cubby_value *where = cubby_get(pattern, "$where");
    CUBBY_AUTO_VALUE cubby_value *kept = cubby_array();
    const place filtered = {at, "$where", 0, at->report};
    if (where) {
        if (!cubby_value_is(actual, CUBBY_ARRAY)) {
            return differ(at, pattern, actual);
        }
        for (size_t i = 0; i < cubby_count(actual); i++) {
            if (match(where, cubby_at(actual, i), &trying)) {
                cubby_array_push_take(kept, cubby_value_ref(cubby_at(actual, i)));
            }
        }
        actual = kept;
        at = &filtered;
    }
    bool container = cubby_value_is(actual, CUBBY_OBJECT) || cubby_value_is(actual, CUBBY_ARRAY);
    for (size_t i = 0; i < cubby_count(pattern); i++) {
        cubby_text key = cubby_key_at(pattern, i);
        if (!container && !is_operator(key)) {
            return differ(at, pattern, actual);
        }
        if (!match_member(key, cubby_at(pattern, i), actual, at)) {
            return false;
        }
    }
    return cubby_count(pattern) > 0 || container || differ(at, pattern, actual);
}

static bool match(const cubby_value *pattern, const cubby_value *actual, const place *at) {
    switch (cubby_value_type(pattern)) {
    case CUBBY_OBJECT:
        return match_object(pattern, actual, at);
    case CUBBY_ARRAY:
        if (!cubby_value_is(actual, CUBBY_ARRAY) || cubby_count(actual) != cubby_count(pattern)) {
            return differ(at, pattern, actual);
        }
        for (size_t i = 0; i < cubby_count(pattern); i++) {
            if (!match(cubby_at(pattern, i), cubby_at(actual, i),
                       &(place){at, NULL, i, at->report})) {
                return false;
            }
        }
        return true;
    case CUBBY_NULL:
        return cubby_value_type(actual) == CUBBY_NULL || differ(at, pattern, actual);
    default:
        return cubby_value_equals(pattern, actual) || differ(at, pattern, actual);
    }
}

bool pattern_matches(const cubby_value *pattern, const cubby_value *actual) {
    return !pattern || match(pattern, actual, &trying);
}

bool pattern_compare(const cubby_value *pattern, const cubby_value *actual, const char *name,
                     cubby_buffer *report) {
    return match(pattern, actual, &(place){.name = name, .report = report});
}

int pattern_check(const cubby_value *pattern, cubby_error *error) {
    if (!cubby_value_is(pattern, CUBBY_OBJECT)) {
        return field_check(pattern, &(field){NULL, FIELD_ANY, FIELD_EACH(PATTERN)}, error);
    }
    field keys[CUBBY_COUNT(operators) + 1] = {0};
    for (size_t i = 0; i < CUBBY_COUNT(operators); i++) {
        keys[i] = operators[i].key;
    }
    CUBBY_AUTO_VALUE cubby_value *used = cubby_object();
    for (size_t i = 0; i < cubby_count(pattern); i++) {
        cubby_text key = cubby_key_at(pattern, i);
        if (is_operator(key)) {
            cubby_object_set_text_take(used, key, cubby_value_ref(cubby_at(pattern, i)));
        } else if (pattern_check(cubby_at(pattern, i), error) < 0) {
            return cubby_error_prefix(error, "%s", key.data);
        }
    }
    return fields_check(used, keys, 0, error);
}
