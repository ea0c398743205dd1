/* The kinds of member that requests have, and run_config. */
#include "box/doors/langsmith/fields.h"

#include "box/engine/engine.h"

#include <string.h>

#define MAX_NAME_BYTES 255
#define MAX_SECONDS ((int64_t)100 * 365 * 24 * 3600)
#define MAX_COUNT ((int64_t)1 << 53)
#define MAX_TEXTS 1000
#define MAX_TEXT_BYTES ((size_t)127 << 10) /* With its name; the kernel takes 128 KiB. */

static bool is_text(const cubby_value *value) {
    return cubby_as_string(value, NULL) != NULL;
}

static bool is_name(const cubby_value *value) {
    const char *name = cubby_as_string(value, "");
    for (const char *at = name; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == '/' || *at == 0x7F) {
            return false;
        }
    }
    return name[strspn(name, ". ")] && strlen(name) <= MAX_NAME_BYTES;
}

static bool is_switch(const cubby_value *value) {
    return cubby_value_is(value, CUBBY_BOOL);
}

static bool is_count(const cubby_value *value) {
    return cubby_as_int(value, -1) >= 0 && cubby_as_int(value, -1) <= MAX_COUNT;
}

static bool is_seconds(const cubby_value *value) {
    return cubby_as_float(value, -1) >= 0 && cubby_as_float(value, -1) <= (double)MAX_SECONDS;
}

static bool is_patience(const cubby_value *value) {
    return is_seconds(value) || cubby_as_int(value, 0) == -1;
}

static bool is_lifetime(const cubby_value *value) {
    return is_seconds(value) && cubby_as_int(value, 1) % 60 == 0;
}

static bool is_object(const cubby_value *value) {
    return cubby_value_is(value, CUBBY_OBJECT);
}

static bool is_texts(const cubby_value *value) {
    bool good = is_object(value) && cubby_count(value) <= MAX_TEXTS;
    for (size_t i = 0; good && i < cubby_count(value); i++) {
        cubby_text name = cubby_key_at(value, i);
        good = name.size > 0 && strcspn(name.data, "=") == name.size &&
               is_text(cubby_at(value, i)) &&
               name.size + cubby_as_text(cubby_at(value, i)).size <= MAX_TEXT_BYTES;
    }
    return good;
}

static bool is_list(const cubby_value *value) {
    return cubby_value_is(value, CUBBY_ARRAY);
}

static bool is_unused(const cubby_value *value) {
    return cubby_count(value) == 0 && cubby_as_text(value).size == 0 &&
           !cubby_as_bool(value, false) && cubby_as_float(value, 0) == 0;
}

static const struct {
    bool (*is_good)(const cubby_value *value);
    const char *complaint;
} kinds[] = {
    [FIELD_TEXT] = {is_text, "must be text with no NUL"},
    [FIELD_NAME] = {is_name, "must be 1 to 255 bytes of text, with no slash or control character, "
                             "and more than dots and spaces"},
    [FIELD_SWITCH] = {is_switch, "must be true or false"},
    [FIELD_COUNT] = {is_count, "must be a whole number from 0 to 2^53"},
    [FIELD_SECONDS] = {is_seconds, "must be a number of seconds, from 0 to 100 years"},
    [FIELD_PATIENCE] = {is_patience, "must be -1, or a number of seconds from 0 to 100 years"},
    [FIELD_LIFETIME] = {is_lifetime, "must be a multiple of 60 seconds, from 0 to 100 years"},
    [FIELD_TEXTS] = {is_texts, "must be an object of at most 1,000 names without '=', each with "
                               "text of at most 127 KiB and no NUL"},
    [FIELD_LIST] = {is_list, "must be a list"},
    [FIELD_OBJECT] = {is_object, "must be an object"},
    [FIELD_REFUSED] = {is_unused, "is not supported by Cubby; leave it out"},
};

const cubby_value *field_get(const cubby_value *object, const char *key) {
    const cubby_value *value = cubby_get(object, key);
    return cubby_value_is(value, CUBBY_NULL) ? NULL : value;
}

int fields_check(const cubby_value *object, const field *fields, cubby_error *error) {
    for (const field *each = fields; each->key; each++) {
        const cubby_value *value = field_get(object, each->key);
        if (!value && each->required) {
            return cubby_fail(error, CUBBY_INVALID, "%s is missing", each->key);
        }
        if (value && !kinds[each->kind].is_good(value)) {
            return cubby_fail(error, CUBBY_INVALID, "%s %s", each->key,
                              kinds[each->kind].complaint);
        }
    }
    return 0;
}

int fields_check_all(const cubby_value *object, const field *fields, const char *what,
                     cubby_error *error) {
    if (!is_object(object) && !cubby_value_is(object, CUBBY_NULL)) {
        return cubby_fail(error, CUBBY_INVALID, "%s must be an object", what);
    }
    for (size_t i = 0; i < cubby_count(object); i++) {
        const field *known = fields;
        while (known->key && !cubby_text_equals(cubby_key_at(object, i), known->key)) {
            known++;
        }
        if (!known->key && !cubby_value_is(cubby_at(object, i), CUBBY_NULL)) {
            return cubby_fail(error, CUBBY_INVALID, "Cubby knows no \"%.100s\" in %s",
                              cubby_key_at(object, i).data, what);
        }
    }
    return fields_check(object, fields, error);
}

int64_t field_ms(const cubby_value *object, const char *key, int64_t default_seconds) {
    double exact = cubby_as_float(cubby_get(object, key), (double)default_seconds) * 1000;
    int64_t whole = (int64_t)exact;
    return exact < 0 ? -1 : whole + ((double)whole < exact);
}

int run_config_check(const cubby_value *config, bool as_root, cubby_error *error) {
    static const field fields[] = {
        {"user", FIELD_TEXT}, {"work_dir", FIELD_TEXT}, {"env_vars", FIELD_TEXTS}, {0}};
    CUBBY_TRY(fields_check_all(config, fields, "run_config", error));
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
