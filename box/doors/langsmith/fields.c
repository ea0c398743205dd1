/* The kinds of member that requests have, and run_config. */
#include "box/doors/langsmith/fields.h"

#include "box/engine/engine.h"

#include <string.h>

#define MAX_NAME_BYTES 255
#define MAX_TEXT_BYTES ((size_t)127 << 10) /* With its name; the kernel takes 128 KiB. */

bool api_is_name(const cubby_value *value) {
    const char *name = cubby_as_string(value, "");
    for (const char *at = name; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == '/' || *at == 0x7F) {
            return false;
        }
    }
    return name[strspn(name, ". ")] && strlen(name) <= MAX_NAME_BYTES;
}

bool api_is_patience(const cubby_value *value) {
    return cubby_as_float(value, -1) >= 0 || cubby_as_int(value, 0) == -1;
}

bool api_is_minutes(const cubby_value *value) {
    return cubby_as_int(value, 1) % 60 == 0;
}

bool api_is_texts(const cubby_value *value) {
    bool good = true;
    for (size_t i = 0; good && i < cubby_count(value); i++) {
        cubby_text name = cubby_key_at(value, i);
        good = name.size > 0 && strcspn(name.data, "=") == name.size &&
               name.size + cubby_as_text(cubby_at(value, i)).size <= MAX_TEXT_BYTES;
    }
    return good;
}

bool api_is_unused(const cubby_value *value) {
    return cubby_count(value) == 0 && cubby_as_text(value).size == 0 &&
           !cubby_as_bool(value, false) && cubby_as_float(value, 0) == 0;
}

const cubby_value *field_get(const cubby_value *object, const char *key) {
    const cubby_value *value = cubby_get(object, key);
    return cubby_value_is(value, CUBBY_NULL) ? NULL : value;
}

int64_t field_ms(const cubby_value *object, const char *key, int64_t default_seconds) {
    double exact = cubby_as_float(cubby_get(object, key), (double)default_seconds) * 1000;
    int64_t whole = (int64_t)exact;
    return exact < 0 ? -1 : whole + ((double)whole < exact);
}

static const field run_config_fields[] = {
    {"user", FIELD_STRING}, {"work_dir", FIELD_STRING}, {"env_vars", API_TEXTS}, {0}};

int run_config_check(const cubby_value *config, bool as_root, cubby_error *error) {
    static const field whole = {"run_config", FIELD_OBJECT | FIELD_NULL | API_CLOSED,
                                .fields = run_config_fields};
    CUBBY_TRY(field_check(config, &whole, error));
    const char *asked = cubby_get_string(config, "user", "");
    const char *name = as_root ? "root" : BOX_USER;
    cubby_text user = {asked, strcspn(asked, ":")};
    if (*asked && !cubby_text_equals(user, name) &&
        !cubby_text_equals(user, as_root ? "0" : BOX_USER_ID)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the user \"%.100s\" is not supported: this sandbox runs as %s alone%s",
                          asked, name, as_root ? "" : ", and one on an image as root");
    }
    return 0;
}

cubby_value *run_config_merge(const cubby_value *base, const cubby_value *over) {
    static const char *const replaced[] = {"user", "work_dir"};
    cubby_value *merged = cubby_object(), *variables = cubby_object();
    for (size_t i = 0; i < CUBBY_COUNT(replaced); i++) {
        const cubby_value *layer = cubby_get_text(over, replaced[i]).size ? over : base;
        if (cubby_get_text(layer, replaced[i]).size) {
            cubby_object_set_take(merged, replaced[i],
                                  cubby_value_ref(cubby_get(layer, replaced[i])));
        }
    }
    cubby_object_merge(variables, field_get(base, "env_vars"));
    cubby_object_merge(variables, field_get(over, "env_vars"));
    cubby_object_set_take(merged, "env_vars", variables);
    return merged;
}
