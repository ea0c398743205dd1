/* A new schema is built from the keywords that are understood. */
#include "tools/bot/mcp/schema.h"

#include <string.h>

#define MAX_LEVELS \
    14 /* Each may nest three values, and a run's context has a limit on its depth. */
#define MAX_SCHEMAS 2000
#define MAX_DATA_LEVELS 4
#define MAX_PATTERN_BYTES 200
#define MAX_DESCRIPTION_BYTES 2000

typedef struct walk {
    const cubby_value *root;
    size_t schemas;
} walk;

/* The schemas that hold this one, or refer to it. */
typedef struct trail {
    const cubby_value *schema;
    const struct trail *outer;
    int levels;
} trail;

static cubby_value *simplify(walk *self, const cubby_value *schema, const trail *outer);

static bool is_object(const cubby_value *value) {
    return cubby_value_is(value, CUBBY_OBJECT);
}

static const cubby_value *list_at(const cubby_value *schema, const char *key) {
    return cubby_value_is(cubby_get(schema, key), CUBBY_ARRAY) ? cubby_get(schema, key) : NULL;
}

static bool has_item(const cubby_value *list, const cubby_value *item) {
    for (size_t i = 0; i < cubby_count(list); i++) {
        if (cubby_value_equals(cubby_at(list, i), item)) {
            return true;
        }
    }
    return false;
}

static bool is_shallow(const cubby_value *data, int levels) {
    bool shallow = levels > 0;
    for (size_t i = 0; shallow && i < cubby_count(data); i++) {
        shallow = is_shallow(cubby_at(data, i), levels - 1);
    }
    return shallow;
}

/* What a pointer such as #/$defs/Address names, or NULL. */
static const cubby_value *follow(const cubby_value *root, const char *pointer) {
    const cubby_value *found = *pointer++ == '#' ? root : NULL;
    while (found && *pointer == '/') {
        cubby_text step = {pointer + 1, strcspn(pointer + 1, "/")};
        found = is_object(found) ? cubby_get_text_key(found, step)
                                 : cubby_at(found, strtoul(step.data, NULL, 10));
        pointer = step.data + step.size;
    }
    return found;
}

/* Adds a simplified schema to another. What the first has stays. */
static void absorb(cubby_value *made, const cubby_value *other) {
    for (size_t i = 0; i < cubby_count(other); i++) {
        const char *key = cubby_key_at(other, i).data;
        const cubby_value *own = cubby_get(made, key), *added = cubby_at(other, i);
        bool is_required = strcmp(key, "required") == 0;
        cubby_value *joined = cubby_value_copy(own ?: added);
        if (own && strcmp(key, "properties") == 0) {
            cubby_object_merge(joined, added);
            cubby_object_merge(joined, own);
        }
        for (size_t at = 0; own && is_required && at < cubby_count(added); at++) {
            cubby_array_push_take(joined, cubby_value_ref(cubby_at(added, at)));
        }
        cubby_object_set_take(made, key, joined);
    }
}

static cubby_value *known_types(const cubby_value *given) {
    static const char *const names[] = {"object",  "array",   "string", "number",
                                        "integer", "boolean", "null"};
    CUBBY_AUTO_VALUE cubby_value *types = cubby_array();
    for (size_t i = 0; i < CUBBY_COUNT(names); i++) {
        CUBBY_AUTO_VALUE cubby_value *name = cubby_string(names[i]);
        if (cubby_value_equals(given, name) || has_item(given, name)) {
            cubby_array_push_take(types, CUBBY_MOVE(name));
        }
    }
    return cubby_count(types) > 1    ? CUBBY_MOVE(types)
           : cubby_count(types) == 1 ? cubby_value_ref(cubby_at(types, 0))
                                     : NULL;
}

/* Providers differ in the patterns that they can compile, so a model gets it in words. */
static cubby_value *description_of(const cubby_value *schema) {
    cubby_text words =
        cubby_text_head_bytes(cubby_get_text(schema, "description"), MAX_DESCRIPTION_BYTES);
    cubby_text pattern = cubby_get_text(schema, "pattern");
    if (pattern.size > 0 && pattern.size <= MAX_PATTERN_BYTES) {
        return cubby_string_printf("%.*s%sPattern: %s", (int)words.size, words.data,
                                   words.size > 0 ? "\n" : "", pattern.data);
    }
    return words.size > 0 ? cubby_string_text(words) : NULL;
}

static cubby_value *plain_keywords(const cubby_value *schema) {
    static const char *const bounds[] = {"minimum", "maximum", "exclusiveMinimum",
                                         "exclusiveMaximum"};
    static const char *const sizes[] = {"minLength", "maxLength", "minItems", "maxItems"};
    const cubby_value *only = cubby_get(schema, "const"), *usual = cubby_get(schema, "default");
    CUBBY_AUTO_VALUE cubby_value *choices =
        only ? CUBBY_ARRAY_OF(cubby_value_ref(only)) : cubby_value_ref(list_at(schema, "enum"));
    bool has_choices = cubby_count(choices) > 0 && is_shallow(choices, MAX_DATA_LEVELS);
    bool has_usual = !cubby_value_is(usual, CUBBY_NULL) && is_shallow(usual, MAX_DATA_LEVELS);
    const char *format = cubby_get_string(schema, "format", NULL);
    cubby_value *made = CUBBY_OBJECT_OF({"type", known_types(cubby_get(schema, "type"))},
                                        {"description", description_of(schema)},
                                        {"enum", has_choices ? CUBBY_MOVE(choices) : NULL},
                                        {"default", has_usual ? cubby_value_ref(usual) : NULL},
                                        {"format", format ? cubby_string(format) : NULL});
    for (size_t i = 0; i < CUBBY_COUNT(bounds); i++) {
        const cubby_value *bound = cubby_get(schema, bounds[i]),
                          *size = cubby_get(schema, sizes[i]);
        if (cubby_value_is(bound, CUBBY_INT) || cubby_value_is(bound, CUBBY_FLOAT)) {
            cubby_object_set_take(made, bounds[i], cubby_value_ref(bound));
        }
        if (cubby_as_int(size, -1) >= 0) {
            cubby_object_set_take(made, sizes[i], cubby_value_ref(size));
        }
    }
    return made;
}

static cubby_value *simplify_each(walk *self, const cubby_value *list, const trail *outer) {
    cubby_value *made = cubby_array();
    for (size_t i = 0; i < cubby_count(list) && self->schemas < MAX_SCHEMAS; i++) {
        cubby_array_push_take(made, simplify(self, cubby_at(list, i), outer));
    }
    return made;
}

static void add_members(walk *self, const cubby_value *schema, const trail *here,
                        cubby_value *made) {
    const cubby_value *given = cubby_get(schema, "properties");
    if (is_object(given)) {
        cubby_value *properties = cubby_object();
        for (size_t i = 0; i < cubby_count(given) && self->schemas < 2 * MAX_SCHEMAS; i++) {
            cubby_object_set_text_take(properties, cubby_key_at(given, i),
                                       simplify(self, cubby_at(given, i), here));
        }
        cubby_object_set_take(made, "properties", properties);
    }
    const cubby_value *others = cubby_get(schema, "additionalProperties");
    if (is_object(others) || cubby_as_bool(others, false)) {
        cubby_object_set_take(made, "additionalProperties",
                              cubby_count(others) ? simplify(self, others, here)
                                                  : cubby_bool(true));
    }
    if (list_at(schema, "required")) {
        cubby_object_set_take(made, "required", cubby_value_ref(list_at(schema, "required")));
    }
    const cubby_value *tuple = list_at(schema, "prefixItems") ?: list_at(schema, "items");
    CUBBY_AUTO_VALUE cubby_value *kinds = simplify_each(self, tuple, here);
    if (cubby_count(kinds) > 0) {
        cubby_object_set_take(made, "items", CUBBY_OBJECT_OF({"anyOf", CUBBY_MOVE(kinds)}));
    } else if (cubby_get(schema, "items")) {
        cubby_object_set_take(made, "items", simplify(self, cubby_get(schema, "items"), here));
    }
}

/* A list must say what it holds, and only what is there may be required, once. */
static void complete(cubby_value *made) {
    CUBBY_AUTO_VALUE cubby_value *array = cubby_string("array"), *required = cubby_array();
    const cubby_value *type = cubby_get(made, "type"), *names = cubby_get(made, "required");
    if ((cubby_value_equals(type, array) || has_item(type, array)) && !cubby_get(made, "items")) {
        cubby_object_set_take(made, "items", cubby_object());
    }
    for (size_t i = 0; i < cubby_count(names) && i < MAX_SCHEMAS; i++) {
        const cubby_value *name = cubby_at(names, i);
        if (cubby_as_string(name, NULL) && !has_item(required, name) &&
            cubby_get_text_key(cubby_get(made, "properties"), cubby_as_text(name))) {
            cubby_array_push_take(required, cubby_value_ref(name));
        }
    }
    cubby_object_remove(made, "required");
    if (cubby_count(required) > 0) {
        cubby_object_set_take(made, "required", CUBBY_MOVE(required));
    }
}

static cubby_value *simplify(walk *self, const cubby_value *schema, const trail *outer) {
    trail here = {schema, outer, outer ? outer->levels + 1 : 0};
    bool is_cut = ++self->schemas > MAX_SCHEMAS || here.levels > MAX_LEVELS;
    for (const trail *each = outer; each; each = each->outer) {
        is_cut |= each->schema == schema;
    }
    if (is_cut || !is_object(schema)) {
        return cubby_object();
    }
    cubby_value *made = plain_keywords(schema);
    add_members(self, schema, &here, made);
    CUBBY_AUTO_VALUE cubby_value *parts = simplify_each(self, list_at(schema, "allOf"), &here);
    const cubby_value *named = follow(self->root, cubby_get_string(schema, "$ref", ""));
    if (named) {
        cubby_array_push_take(parts, simplify(self, named, &here));
    }
    for (size_t i = 0; i < cubby_count(parts); i++) {
        absorb(made, cubby_at(parts, i));
    }
    CUBBY_AUTO_VALUE cubby_value *choices =
        simplify_each(self, list_at(schema, "anyOf") ?: list_at(schema, "oneOf"), &here);
    if (cubby_count(choices) > 0) {
        cubby_object_set_take(made, "anyOf", CUBBY_MOVE(choices));
    }
    complete(made);
    return made;
}

/* The top may not be a choice. A member of several alternatives may be as any of them has it. */
static void add_choices(cubby_value *properties, const cubby_value *schema) {
    const cubby_value *choices = cubby_get(schema, "anyOf");
    for (size_t i = 0; i < cubby_count(choices); i++) {
        const cubby_value *added = cubby_get(cubby_at(choices, i), "properties");
        for (size_t at = 0; at < cubby_count(added); at++) {
            const cubby_value *own = cubby_get_text_key(properties, cubby_key_at(added, at));
            cubby_value *rule = cubby_value_ref(cubby_at(added, at));
            if (own && !cubby_value_equals(own, rule)) {
                cubby_value *both = cubby_count(own) == 1 && cubby_get(own, "anyOf")
                                        ? cubby_value_copy(cubby_get(own, "anyOf"))
                                        : CUBBY_ARRAY_OF(cubby_value_ref(own));
                cubby_array_push_take(both, rule);
                rule = CUBBY_OBJECT_OF({"anyOf", both});
            }
            cubby_object_set_text_take(properties, cubby_key_at(added, at), rule);
        }
        add_choices(properties, cubby_at(choices, i));
    }
}

cubby_value *mcp_schema_simplify(const cubby_value *schema) {
    CUBBY_AUTO_VALUE cubby_value *whole = simplify(&(walk){schema}, schema, NULL);
    const cubby_value *own = cubby_get(whole, "properties"),
                      *required = cubby_get(whole, "required");
    const cubby_value *others = cubby_get(whole, "additionalProperties");
    cubby_value *properties = own ? cubby_value_copy(own) : cubby_object();
    add_choices(properties, whole);
    return CUBBY_OBJECT_OF({"type", cubby_string("object")}, {"properties", properties},
                           {"required", required ? cubby_value_ref(required) : NULL},
                           {"additionalProperties", others ? cubby_value_ref(others) : NULL});
}
