/* A plugin falls back to a default for a value that it cannot use, so mistakes are caught here. */
#include "tools/host/setting.h"

#include <cubby/encoding.h>

typedef struct setting_type {
    const char *name;
    cubby_type type;
    const char *wanted;
} setting_type;

/* Any other type takes JSON, or else text. */
static const setting_type types[] = {
    {"string", CUBBY_STRING},
    {"text", CUBBY_STRING},
    {"select", CUBBY_STRING},
    {"integer", CUBBY_INT, "a whole number"},
    {"boolean", CUBBY_BOOL, "true or false"},
    {"array[string]", CUBBY_ARRAY, "a JSON array, such as [\"a\", \"b\"]"},
};

static int read_value(const char *key, cubby_text type, cubby_text text, cubby_value **value,
                      cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    bool json = cubby_json_parse(text, &parsed, NULL) == 0;
    for (size_t i = 0; i < CUBBY_COUNT(types); i++) {
        bool fits = json && cubby_value_is(parsed, types[i].type);
        if (cubby_text_equals(type, types[i].name) && !fits) {
            if (types[i].wanted && !cubby_text_equals(text, "null")) {
                return cubby_fail(error, CUBBY_INVALID, "%s takes %s, not \"%s\"", key,
                                  types[i].wanted, text.data);
            }
            json = types[i].wanted != NULL;
        }
    }
    if (cubby_text_equals(type, "prompt-editor") && !cubby_value_is(parsed, CUBBY_ARRAY)) {
        *value = CUBBY_ARRAY_OF(CUBBY_OBJECT_OF({"role", cubby_string("system")},
                                                {"content", cubby_string_text(text)}));
    } else {
        *value = json ? CUBBY_MOVE(parsed) : cubby_string_text(text);
    }
    return 0;
}

static int check_choice(const cubby_value *field, const cubby_value *value, cubby_error *error) {
    const cubby_value *options = cubby_get(field, "options");
    if (!cubby_text_equals(cubby_get_text(field, "type"), "select") || cubby_count(options) == 0 ||
        cubby_get_bool(field, "allow_custom", false)) {
        return 0;
    }
    CUBBY_AUTO_BUFFER cubby_buffer names = cubby_buffer_init(sizeof error->message);
    for (size_t i = 0; i < cubby_count(options); i++) {
        const cubby_value *option = cubby_at(options, i);
        if (cubby_value_equals(cubby_get(option, "name"), value)) {
            return 0;
        }
        cubby_buffer_printf(&names, "%s%s", i ? ", " : "", cubby_get_string(option, "name", ""));
    }
    return cubby_fail(error, CUBBY_INVALID, "%s is one of %s, not \"%s\"",
                      cubby_get_string(field, "name", ""), cubby_buffer_text(&names).data,
                      cubby_as_string(value, ""));
}

static int fail_unknown(const cubby_value *fields, const char *key, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer known = cubby_buffer_init(sizeof error->message);
    for (size_t i = 0; i < cubby_count(fields); i++) {
        cubby_buffer_printf(&known, "%s%s", i ? ", " : "", cubby_key_at(fields, i).data);
    }
    return cubby_fail(error, CUBBY_INVALID, "the plugin has no setting \"%s\"; it has %s", key,
                      cubby_buffer_text(&known).data);
}

/* The host reads `timeout` itself, so every plugin has it. */
cubby_value *settings_fields(const cubby_value *manifest) {
    cubby_value *fields =
        CUBBY_OBJECT_OF({"timeout", CUBBY_OBJECT_OF({"type", cubby_string("integer")})});
    const cubby_value *listed = cubby_get_path(manifest, "runner.config");
    for (size_t i = 0; i < cubby_count(listed); i++) {
        const cubby_value *field = cubby_at(listed, i);
        cubby_object_set_text_take(fields, cubby_get_text(field, "name"), cubby_value_ref(field));
    }
    return fields;
}

int settings_check_keys(const cubby_value *manifest, const cubby_value *settings,
                        cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *fields = settings_fields(manifest);
    for (size_t i = 0; i < cubby_count(settings); i++) {
        const char *key = cubby_key_at(settings, i).data;
        if (!cubby_get(fields, key)) {
            return fail_unknown(fields, key, error);
        }
    }
    return 0;
}

int settings_from_text(const cubby_value *manifest, const cubby_value *typed, cubby_value **config,
                       cubby_error *error) {
    CUBBY_TRY(settings_check_keys(manifest, typed, error));
    CUBBY_AUTO_VALUE cubby_value *fields = settings_fields(manifest);
    CUBBY_AUTO_VALUE cubby_value *read = cubby_object();
    for (size_t i = 0; i < cubby_count(typed); i++) {
        const char *key = cubby_key_at(typed, i).data;
        const cubby_value *field = cubby_get(fields, key);
        CUBBY_AUTO_VALUE cubby_value *value = NULL;
        cubby_text text = cubby_text_skip_bom(cubby_as_text(cubby_at(typed, i)));
        CUBBY_TRY(read_value(key, cubby_get_text(field, "type"), text, &value, error));
        CUBBY_TRY(check_choice(field, value, error));
        cubby_object_set_take(read, key, CUBBY_MOVE(value));
    }
    *config = CUBBY_MOVE(read);
    return 0;
}
