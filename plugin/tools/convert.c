/* Tries the readings of a value in turn, and takes the first of a type that the schema names. */
#include "plugin/tools/convert.h"

#include <cubby/encoding.h>
#include <string.h>
#include <strings.h>

#define MAX_EXACT_FLOAT 9007199254740992.0

static const char *const TYPE_NAMES[] = {
    [CUBBY_NULL] = "null",    [CUBBY_BOOL] = "boolean",  [CUBBY_INT] = "integer",
    [CUBBY_FLOAT] = "number", [CUBBY_STRING] = "string", [CUBBY_BYTES] = "string",
    [CUBBY_ARRAY] = "array",  [CUBBY_OBJECT] = "object"};

static bool list_has(const cubby_value *list, const char *name) {
    bool has = cubby_text_equals(cubby_as_text(list), name);
    for (size_t i = 0; !has && i < cubby_count(list); i++) {
        has = cubby_text_equals(cubby_as_text(cubby_at(list, i)), name);
    }
    return has;
}

/* The schema, or that one of its alternatives, which allows the type; else NULL. If several do, it
 * is the schema, which says nothing of members or items: any of them may be the one meant. */
static const cubby_value *branch_for(const cubby_value *schema, cubby_type type) {
    const cubby_value *types = cubby_get(schema, "type"), *any = cubby_get(schema, "anyOf");
    const cubby_value *choices = any ? any : cubby_get(schema, "oneOf");
    if (types || !choices) {
        bool allows = !types || list_has(types, TYPE_NAMES[type]) ||
                      (type == CUBBY_INT && list_has(types, "number")) ||
                      (type == CUBBY_NULL && cubby_get_bool(schema, "nullable", false));
        return allows ? schema : NULL;
    }
    const cubby_value *found = NULL;
    for (size_t i = 0; i < cubby_count(choices); i++) {
        const cubby_value *branch = branch_for(cubby_at(choices, i), type);
        found = !branch ? found : found ? schema : branch;
    }
    return found;
}

/* JSON in a string, or Python's spelling of a truth or of a list of names. */
static cubby_value *parsed(const cubby_value *value) {
    cubby_text text = cubby_text_trim(cubby_as_text(value));
    if (CUBBY_TEXT_IS_ONE_OF(text, "true", "false")) {
        return cubby_bool(cubby_text_is_word(text, "true"));
    }
    CUBBY_AUTO_BUFFER cubby_buffer json = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(&json, text);
    bool python = cubby_text_starts_with(text, "['") && !memchr(text.data, '"', text.size);
    for (size_t i = 0; python && i < json.size; i++) {
        if (json.data[i] == '\'') {
            json.data[i] = '"';
        }
    }
    cubby_value *inner = NULL;
    cubby_json_parse(cubby_buffer_text(&json), &inner, NULL);
    return inner;
}

static cubby_value *as_integer(const cubby_value *value) {
    double number = cubby_as_float(value, 0.5);
    bool whole =
        number > -MAX_EXACT_FLOAT && number < MAX_EXACT_FLOAT && number == (double)(int64_t)number;
    return whole ? cubby_int((int64_t)number) : NULL;
}

/* Not a fraction, whose digits may have changed, nor a list, which may be a command's words. */
static cubby_value *as_text(const cubby_value *value) {
    cubby_type type = cubby_value_type(value);
    return type == CUBBY_INT || type == CUBBY_BOOL || type == CUBBY_OBJECT
               ? cubby_json_string(value)
               : NULL;
}

static cubby_value *as_list(const cubby_value *value) {
    bool broken_list = cubby_text_starts_with(cubby_as_text(value), "[");
    return broken_list || cubby_value_is(value, CUBBY_NULL)
               ? NULL
               : CUBBY_ARRAY_OF(cubby_value_ref(value));
}

static cubby_value *retyped(const cubby_value *value, const cubby_value *schema) {
    cubby_value *inner = parsed(value), *chosen = NULL;
    cubby_value *readings[] = {inner, as_integer(inner ? inner : value), as_text(value),
                               as_list(value)};
    for (size_t i = 0; i < CUBBY_COUNT(readings); i++) {
        if (!chosen && readings[i] && branch_for(schema, cubby_value_type(readings[i]))) {
            chosen = cubby_value_ref(readings[i]);
        }
        cubby_value_free(readings[i]);
    }
    return chosen ? chosen : cubby_value_ref(value);
}

static bool means_absent(const cubby_value *value, const cubby_value *schema) {
    cubby_type type = cubby_value_type(value);
    return schema && !branch_for(schema, type) &&
           (type == CUBBY_NULL || (type == CUBBY_STRING && cubby_as_text(value).size == 0));
}

static cubby_value *converted_members(const cubby_value *object, const cubby_value *schema) {
    cubby_value *members = cubby_object();
    for (size_t i = 0; i < cubby_count(object); i++) {
        cubby_text key = cubby_key_at(object, i);
        const cubby_value *rule = cubby_get_text_key(cubby_get(schema, "properties"), key);
        if (!means_absent(cubby_at(object, i), rule) ||
            list_has(cubby_get(schema, "required"), key.data)) {
            bool is_additional = !rule && !cubby_get(schema, "patternProperties");
            rule = is_additional ? cubby_get(schema, "additionalProperties") : rule;
            cubby_object_set_text_take(members, key, convert_by_schema(cubby_at(object, i), rule));
        }
    }
    return members;
}

cubby_value *convert_by_schema(const cubby_value *value, const cubby_value *schema) {
    if (!cubby_value_is(schema, CUBBY_OBJECT)) {
        return cubby_value_ref(value);
    }
    CUBBY_AUTO_VALUE cubby_value *typed = branch_for(schema, cubby_value_type(value))
                                              ? cubby_value_ref(value)
                                              : retyped(value, schema);
    const cubby_value *branch = branch_for(schema, cubby_value_type(typed));
    if (cubby_value_is(typed, CUBBY_OBJECT)) {
        return converted_members(typed, branch);
    }
    if (!cubby_value_is(typed, CUBBY_ARRAY)) {
        return CUBBY_MOVE(typed);
    }
    cubby_value *items = cubby_array();
    for (size_t i = 0; i < cubby_count(typed); i++) {
        const cubby_value *rule = cubby_at(cubby_get(branch, "prefixItems"), i);
        rule = rule ? rule : cubby_get(branch, "items");
        cubby_array_push_take(items, convert_by_schema(cubby_at(typed, i), rule));
    }
    return items;
}
