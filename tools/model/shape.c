/* Every mistake is named with its place, and with what would be right. */
#include "tools/model/shape.h"

#include <string.h>

static int fail_unknown(cubby_text name, const shape_key *keys, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer known = cubby_buffer_init(sizeof error->message);
    for (const shape_key *key = keys; key->name; key++) {
        cubby_buffer_printf(&known, "%s%s", key == keys ? "" : ", ", key->name);
    }
    return cubby_fail(error, CUBBY_INVALID, "unknown key \"%.100s\"; the keys here are %s",
                      name.data, cubby_buffer_text(&known).data);
}

static int fail_type(const shape_key *key, const cubby_value *value, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer wanted = cubby_buffer_init(sizeof error->message);
    for (unsigned type = CUBBY_NULL; type <= CUBBY_OBJECT; type++) {
        if (key->types & (1U << type)) {
            cubby_buffer_printf(&wanted, "%s%s", wanted.size > 0 ? " or " : "",
                                cubby_type_name((cubby_type)type));
        }
    }
    return cubby_fail(error, CUBBY_INVALID, "%s: expected %s, found %s", key->name,
                      cubby_buffer_text(&wanted).data, cubby_type_name(cubby_value_type(value)));
}

static int check_member(const shape_key *key, const cubby_value *value, cubby_error *error) {
    if (!(key->types & (1U << cubby_value_type(value)))) {
        return fail_type(key, value, error);
    }
    int64_t number = cubby_as_int(value, 0);
    if ((key->types & SHAPE_ANY) != SHAPE_ANY && (number < 0 || number > INT32_MAX)) {
        return cubby_fail(error, CUBBY_INVALID, "%s: must be from 0 to %d", key->name, INT32_MAX);
    }
    if (key->types & SHAPE_EACH) {
        return shape_check_each(value, key->name, key->check, error);
    }
    if (key->check && key->check(value, error) < 0) {
        return cubby_error_prefix(error, "%s", key->name);
    }
    return 0;
}

int shape_check(const cubby_value *object, const shape_key *keys, cubby_error *error) {
    if (!cubby_value_is(object, CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_INVALID, "expected an object, found %s",
                          cubby_type_name(cubby_value_type(object)));
    }
    for (size_t i = 0; i < cubby_count(object); i++) {
        cubby_text name = cubby_key_at(object, i);
        const shape_key *key = keys;
        while (key->name && !cubby_text_equals(name, key->name)) {
            key++;
        }
        if (key->name) {
            CUBBY_TRY(check_member(key, cubby_at(object, i), error));
        } else if (!cubby_text_equals(name, "description")) {
            return fail_unknown(name, keys, error);
        }
    }
    for (const shape_key *key = keys; key->name; key++) {
        if ((key->types & SHAPE_REQUIRED) && !cubby_get(object, key->name)) {
            return cubby_fail(error, CUBBY_INVALID, "the key \"%s\" is missing", key->name);
        }
    }
    return 0;
}

int shape_check_each(const cubby_value *array, const char *name, shape_checker *check,
                     cubby_error *error) {
    for (size_t i = 0; i < cubby_count(array); i++) {
        if (check(cubby_at(array, i), error) < 0) {
            return cubby_error_prefix(error, "%s[%zu]", name, i);
        }
    }
    return 0;
}

int shape_check_string(const cubby_value *value, cubby_error *error) {
    if (!cubby_value_is(value, CUBBY_STRING)) {
        return cubby_fail(error, CUBBY_INVALID, "expected a string, found %s",
                          cubby_type_name(cubby_value_type(value)));
    }
    return 0;
}

int shape_check_version(const cubby_value *document, cubby_error *error) {
    int64_t version = cubby_get_int(document, "version", 0);
    if (version > 1) {
        return cubby_fail(error, CUBBY_INVALID,
                          "it has version %lld, and this Cubby reads version 1; upgrade Cubby",
                          (long long)version);
    }
    return version == 1
               ? 0
               : cubby_fail(error, CUBBY_INVALID, "expected an object with \"version\": 1");
}

cubby_value *shape_path_beside(const char *file, const char *name) {
    const char *slash = strrchr(file, '/');
    if (*name == '/') {
        return cubby_string(name);
    }
    return slash ? cubby_string_printf("%.*s/%s", (int)(slash - file), file, name)
                 : cubby_string_printf("./%s", name);
}
