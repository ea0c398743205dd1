/* Models send arguments that are empty, wrapped or cut off, and servers refuse to read them back.
 */
#include "plugin/tools/arguments.h"

#include "plugin/tools/convert.h"

#include <ctype.h>
#include <cubby/encoding.h>

#define MAX_NAME_BYTES 64

static cubby_text written(const cubby_value *call) {
    return cubby_as_text(cubby_get_path(call, "function.arguments"));
}

int arguments_parse(const cubby_value *call, const cubby_value *schema, cubby_value **parameters,
                    cubby_error *error) {
    cubby_text text = cubby_text_trim(written(call));
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    if (cubby_json_parse(text.size > 0 ? text : cubby_text_of("{}"), &parsed, error) < 0) {
        return cubby_error_prefix(error, "the call was not run, because its arguments are not "
                                         "valid JSON or were cut off");
    }
    if (!cubby_value_is(parsed, CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the call was not run, because its arguments are not a JSON object");
    }
    const cubby_value *inner = cubby_get(parsed, "arguments");
    bool wrapped = cubby_count(parsed) == 1 && cubby_value_is(inner, CUBBY_OBJECT) &&
                   cubby_count(cubby_get(schema, "properties")) > 0 &&
                   !cubby_get_path(schema, "properties.arguments");
    *parameters = convert_by_schema(wrapped ? inner : parsed, schema);
    return 0;
}

/* OpenAI refuses a request that holds a call of `functions.exec`, though its own model made it. */
static cubby_value *plain_name(cubby_text name) {
    char plain[MAX_NAME_BYTES + 1] = "_";
    for (size_t i = 0; i < name.size && i < MAX_NAME_BYTES; i++) {
        plain[i] = isalnum((unsigned char)name.data[i]) || name.data[i] == '-' ? name.data[i] : '_';
    }
    return cubby_string(plain);
}

cubby_value *arguments_replay(const cubby_value *call, const cubby_value *parameters, bool known) {
    const cubby_value *name = cubby_get_path(call, "function.name");
    /* Written afresh, they hold none of the lone surrogates or NaNs that our parser forgives. */
    cubby_value *function = CUBBY_OBJECT_OF(
        {"name", known ? cubby_value_ref(name) : plain_name(cubby_as_text(name))},
        {"arguments", parameters ? cubby_json_string(parameters) : cubby_string("{}")});
    cubby_value *replayed = cubby_value_copy(call);
    cubby_object_set_take(replayed, "function", function);
    return replayed;
}
