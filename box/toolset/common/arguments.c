/* Schemas and checks, both from one table, so that they cannot disagree. */
#include "box/toolset/common/arguments.h"

#include <math.h>
#include <string.h>

#define MAX_EXACT_INTEGER 9007199254740992.0

static cubby_value *type_of(const field *parameter) {
    return cubby_string(cubby_type_name((cubby_type)__builtin_ctz(parameter->kind)));
}

static cubby_value *property_of(const field *parameter) {
    cubby_value *property = CUBBY_OBJECT_OF(
        {"type", type_of(parameter)}, {"description", cubby_string(parameter->description)},
        {"default", field_default_value(parameter)},
        {"minimum", parameter->kind & FIELD_INT ? cubby_int(parameter->minimum) : NULL},
        {"maximum", parameter->maximum ? cubby_int(parameter->maximum) : NULL});
    if (parameter->each) {
        cubby_object_set_take(property,
                              parameter->kind & FIELD_ARRAY ? "items" : "additionalProperties",
                              CUBBY_OBJECT_OF({"type", type_of(parameter->each)}));
    }
    if (parameter->choices) {
        cubby_value *choices = cubby_array();
        for (const char *const *choice = parameter->choices; *choice; choice++) {
            cubby_array_push_take(choices, cubby_string(*choice));
        }
        cubby_object_set_take(property, "enum", choices);
    }
    return property;
}

cubby_value *arguments_schema(const field *parameters) {
    cubby_value *properties = cubby_object();
    cubby_value *required = cubby_array();
    for (const field *parameter = parameters; parameter->name; parameter++) {
        cubby_object_set_take(properties, parameter->name, property_of(parameter));
        if (parameter->kind & FIELD_REQUIRED) {
            cubby_array_push_take(required, cubby_string(parameter->name));
        }
    }
    return CUBBY_OBJECT_OF({"type", cubby_string("object")}, {"properties", properties},
                           {"required", required}, {"additionalProperties", cubby_bool(false)});
}

/* What a model meant by `value`, or NULL for nothing. */
static cubby_value *meaning_of(const field *parameter, const cubby_value *value) {
    /* Models often fill an optional parameter with "" instead of leaving it out. */
    bool takes_empty = (parameter->kind & FIELD_TEXT) == FIELD_ANY_STRING;
    bool is_empty = cubby_value_is(value, CUBBY_STRING) && cubby_as_text(value).size == 0;
    if (cubby_value_is(value, CUBBY_NULL) ||
        (is_empty && !takes_empty && !(parameter->kind & FIELD_REQUIRED))) {
        return NULL;
    }
    if (!(parameter->kind & FIELD_INT)) {
        return cubby_value_ref(value);
    }
    const char *digits = cubby_as_string(value, "");
    const char *first = digits + (*digits == '-');
    bool spelled = *first && first[strspn(first, "0123456789")] == '\0';
    double number = spelled ? strtod(digits, NULL) : cubby_as_float(value, NAN);
    double most = parameter->maximum ? (double)parameter->maximum : MAX_EXACT_INTEGER;
    return number == floor(number)
               ? cubby_int((int64_t)fmax(fmin(number, most), -MAX_EXACT_INTEGER))
               : cubby_value_ref(value);
}

int arguments_check(const field *parameters, const cubby_value *given, cubby_value **checked,
                    cubby_error *error) {
    if (cubby_value_type(given) != CUBBY_NULL && !cubby_value_is(given, CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_INVALID, "the arguments must be an object");
    }
    CUBBY_AUTO_VALUE cubby_value *meant = cubby_object();
    for (size_t i = 0; i < cubby_count(given); i++) {
        const field *parameter = fields_find(parameters, cubby_key_at(given, i));
        cubby_value *member = parameter ? meaning_of(parameter, cubby_at(given, i)) : cubby_null();
        if (member) {
            cubby_object_set_text_take(meant, cubby_key_at(given, i), member);
        }
    }
    CUBBY_AUTO_VALUE cubby_value *arguments = fields_with_defaults(meant, parameters);
    if (cubby_value_failed(meant) || cubby_value_failed(arguments)) {
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(fields_check(meant, parameters, 0, error));
    *checked = CUBBY_MOVE(arguments);
    return 0;
}
