/* Schemas and checks, both from one table, so that they cannot disagree. */
#include "box/toolset/common/arguments.h"

#include <math.h>
#include <string.h>

#define MAX_EXACT_INTEGER 9007199254740992.0

static const char *schema_type(cubby_type type) {
    static const char *const names[] = {
        [CUBBY_NULL] = "null",    [CUBBY_BOOL] = "boolean",  [CUBBY_INT] = "integer",
        [CUBBY_FLOAT] = "number", [CUBBY_STRING] = "string", [CUBBY_BYTES] = "binary",
        [CUBBY_ARRAY] = "array",  [CUBBY_OBJECT] = "object"};
    return names[type];
}

static cubby_value *default_of(const tool_parameter *parameter) {
    if (parameter->type == CUBBY_INT && !parameter->required &&
        parameter->default_number >= parameter->minimum) {
        return cubby_int(parameter->default_number);
    }
    return parameter->default_string ? cubby_string(parameter->default_string) : NULL;
}

static cubby_value *property_of(const tool_parameter *parameter) {
    cubby_value *property = CUBBY_OBJECT_OF(
        {"type", cubby_string(schema_type(parameter->type))},
        {"description", cubby_string(parameter->description)}, {"default", default_of(parameter)},
        {"minimum", parameter->type == CUBBY_INT ? cubby_int(parameter->minimum) : NULL},
        {"maximum", parameter->maximum ? cubby_int(parameter->maximum) : NULL});
    if (parameter->type == CUBBY_ARRAY || parameter->type == CUBBY_OBJECT) {
        cubby_object_set_take(property,
                              parameter->type == CUBBY_ARRAY ? "items" : "additionalProperties",
                              CUBBY_OBJECT_OF({"type", cubby_string("string")}));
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

cubby_value *arguments_schema(const tool_parameter *parameters) {
    cubby_value *properties = cubby_object();
    cubby_value *required = cubby_array();
    for (const tool_parameter *parameter = parameters; parameter->name; parameter++) {
        cubby_object_set_take(properties, parameter->name, property_of(parameter));
        if (parameter->required) {
            cubby_array_push_take(required, cubby_string(parameter->name));
        }
    }
    return CUBBY_OBJECT_OF({"type", cubby_string("object")}, {"properties", properties},
                           {"required", required}, {"additionalProperties", cubby_bool(false)});
}

static int check_names(const tool_parameter *parameters, const cubby_value *given,
                       cubby_error *error) {
    for (size_t i = 0; i < cubby_count(given); i++) {
        cubby_text key = cubby_key_at(given, i);
        CUBBY_AUTO_BUFFER cubby_buffer known = cubby_buffer_init(sizeof error->message);
        const tool_parameter *parameter = parameters;
        for (; parameter->name && !cubby_text_equals(key, parameter->name); parameter++) {
            cubby_buffer_printf(&known, "%s%s", known.size ? ", " : "", parameter->name);
        }
        if (!parameter->name) {
            return cubby_fail(
                error, CUBBY_INVALID, "unknown argument \"%.*s\"; the arguments are: %s",
                (int)cubby_text_head_chars(key, 64).size, key.data, cubby_buffer_text(&known).data);
        }
    }
    return 0;
}

static int check_integer(const tool_parameter *parameter, const cubby_value *value,
                         cubby_value **checked, cubby_error *error) {
    const char *digits = cubby_as_string(value, "");
    const char *first = digits + (*digits == '-');
    bool spelled = *first && first[strspn(first, "0123456789")] == '\0';
    double number = spelled ? strtod(digits, NULL) : cubby_as_float(value, NAN);
    if (number != floor(number) || number < (double)parameter->minimum) {
        return cubby_fail(error, CUBBY_INVALID, "\"%s\" must be an integer of at least %lld",
                          parameter->name, (long long)parameter->minimum);
    }
    double most = parameter->maximum ? (double)parameter->maximum : MAX_EXACT_INTEGER;
    *checked = cubby_int((int64_t)fmin(number, most));
    return 0;
}

static int check_string(const tool_parameter *parameter, cubby_text text, cubby_error *error) {
    if (parameter->choices) {
        CUBBY_AUTO_BUFFER cubby_buffer known = cubby_buffer_init(sizeof error->message);
        for (const char *const *choice = parameter->choices; *choice; choice++) {
            if (cubby_text_equals(text, *choice)) {
                return 0;
            }
            cubby_buffer_printf(&known, "%s%s", known.size ? ", " : "", *choice);
        }
        return cubby_fail(error, CUBBY_INVALID, "\"%s\" must be one of: %s", parameter->name,
                          cubby_buffer_text(&known).data);
    }
    if (!parameter->any_text && (text.size == 0 || cubby_text_has_nul(text))) {
        return cubby_fail(error, CUBBY_INVALID, "\"%s\" must not %s", parameter->name,
                          text.size ? "hold a NUL character" : "be empty");
    }
    return 0;
}

static int check_value(const tool_parameter *parameter, const cubby_value *value,
                       cubby_value **checked, cubby_error *error) {
    if (parameter->type == CUBBY_INT) {
        return check_integer(parameter, value, checked, error);
    }
    cubby_type type = cubby_value_type(value);
    if (type != parameter->type && !(type == CUBBY_INT && parameter->type == CUBBY_FLOAT)) {
        return cubby_fail(error, CUBBY_INVALID, "\"%s\" must be of type %s, not %s",
                          parameter->name, schema_type(parameter->type), schema_type(type));
    }
    if (type == CUBBY_STRING) {
        CUBBY_TRY(check_string(parameter, cubby_as_text(value), error));
    }
    for (size_t i = 0; i < cubby_count(value); i++) {
        if (!cubby_as_string(cubby_at(value, i), NULL)) {
            return cubby_fail(error, CUBBY_INVALID,
                              "every member of \"%s\" must be a string with no NUL character",
                              parameter->name);
        }
    }
    *checked = cubby_value_ref(value);
    return 0;
}

/* Models often fill an optional string with "" instead of leaving it out. */
static bool is_absent(const tool_parameter *parameter, const cubby_value *value) {
    return cubby_value_type(value) == CUBBY_NULL ||
           (!parameter->required && !parameter->any_text && cubby_value_is(value, CUBBY_STRING) &&
            cubby_as_text(value).size == 0);
}

int arguments_check(const tool_parameter *parameters, const cubby_value *given,
                    cubby_value **checked, cubby_error *error) {
    if (cubby_value_type(given) != CUBBY_NULL && !cubby_value_is(given, CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_INVALID, "the arguments must be an object");
    }
    CUBBY_TRY(check_names(parameters, given, error));
    CUBBY_AUTO_VALUE cubby_value *arguments = cubby_object();
    for (const tool_parameter *parameter = parameters; parameter->name; parameter++) {
        const cubby_value *value = cubby_get(given, parameter->name);
        cubby_value *member = NULL;
        if (!is_absent(parameter, value)) {
            CUBBY_TRY(check_value(parameter, value, &member, error));
        } else if (parameter->required) {
            return cubby_fail(error, CUBBY_INVALID, "the argument \"%s\" is required",
                              parameter->name);
        } else {
            member = default_of(parameter);
        }
        if (member) {
            cubby_object_set_take(arguments, parameter->name, member);
        }
    }
    if (cubby_value_failed(arguments)) {
        return cubby_fail_memory(error);
    }
    *checked = CUBBY_MOVE(arguments);
    return 0;
}
