/* Checks specs, and works out limits and variables from them. */
#include "box/engine/spec.h"

#include "box/engine/etc.h"
#include "box/engine/image.h"
#include "box/engine/plan.h"
#include "sdk/core/fields.h"

#include <string.h>
#include <sys/param.h>

#define MAX_VARIABLE_BYTES ((size_t)128 * 1024 - 2) /* The kernel's limit. */
#define MAX_NUMBER ((int64_t)1 << 53)

#define USUAL_PATH \
    BOX_HOME "/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static const char *const default_variables[][2] = {
    {"PATH", USUAL_PATH ":/etc/cubby/bin"},
    {"HOME", BOX_HOME},
    {"USER", BOX_USER},
    {"LOGNAME", BOX_USER},
    {"LANG", "C.UTF-8"},
    {"MATPLOTLIBRC", "/etc/cubby/matplotlibrc"},
    {"NPM_CONFIG_PREFIX", BOX_HOME "/.local"},
};

/* An image has an /etc of its own. */
static const char *const image_variables[][2] = {
    {"PATH", USUAL_PATH ":" IMAGE_OUR_ETC "/cubby/bin"},
    {"USER", "root"},
    {"LOGNAME", "root"},
    {"APT_CONFIG", IMAGE_OUR_ETC "/cubby/apt.conf"},
    /* dpkg reopens each new file for writing to sync it, which a read-only one refuses to a root
     * with no capabilities. The first two are its defaults. */
    {"DPKG_FORCE", "security-mac,downgrade,unsafe-io"},
    {"PIP_CONFIG_FILE", IMAGE_OUR_ETC "/pip.conf"},
};

static int variables_check(const cubby_value *variables, cubby_error *error) {
    for (size_t i = 0; i < cubby_count(variables); i++) {
        cubby_text name = cubby_key_at(variables, i);
        const char *text = cubby_as_string(cubby_at(variables, i), NULL);
        if (name.size == 0 || cubby_text_has_nul(name) || memchr(name.data, '=', name.size)) {
            return cubby_fail(error, CUBBY_INVALID,
                              "a variable's name cannot be empty, or hold '=' or NUL");
        }
        int shown = (int)MIN(name.size, 100);
        if (!text) {
            return cubby_fail(error, CUBBY_INVALID, "the variable %.*s must be text with no NUL",
                              shown, name.data);
        }
        if (name.size + strlen(text) > MAX_VARIABLE_BYTES) {
            return cubby_fail(error, CUBBY_TOO_LARGE, "the variable %.*s is over 128 KiB", shown,
                              name.data);
        }
    }
    return 0;
}

/* Null takes a setting away. */
#define NUMBER FIELD_INT | FIELD_NULL, .maximum = MAX_NUMBER
#define VARIABLES FIELD_OBJECT | FIELD_NULL, .check = variables_check

static const field spec_fields[] = {
    {"memory_bytes", NUMBER},
    {"max_processes", NUMBER},
    {"cpu_percent", NUMBER},
    {"disk_bytes", NUMBER},
    {"limit_names", VARIABLES},
    {"writable_root", FIELD_BOOL | FIELD_NULL},
    {"idle_stop_ms", NUMBER},
    {"retention_ms", NUMBER},
    {"ephemeral", FIELD_BOOL | FIELD_NULL},
    {"holds_secrets", FIELD_BOOL | FIELD_NULL},
    {"env", VARIABLES},
    {"network", FIELD_ANY, .check = proxy_policy_check},
    {"notes", FIELD_ANY},
    {"image", FIELD_ANY},
    {0},
};

int spec_merge(const cubby_value *base, const cubby_value *changes, cubby_value **merged,
               cubby_error *error) {
    if (cubby_value_type(changes) != CUBBY_NULL && cubby_value_type(changes) != CUBBY_OBJECT) {
        return cubby_fail(error, CUBBY_INVALID, "a box's settings must be an object");
    }
    CUBBY_AUTO_VALUE cubby_value *spec = base ? cubby_value_copy(base) : cubby_object();
    CUBBY_AUTO_VALUE cubby_value *settings = cubby_object();
    for (size_t i = 0; i < cubby_count(changes); i++) {
        cubby_text key = cubby_key_at(changes, i);
        const cubby_value *value = cubby_at(changes, i);
        if (!cubby_text_starts_with(key, "had_")) {
            cubby_object_set_text_take(settings, key, cubby_value_ref(value));
        }
        if (cubby_value_is(value, CUBBY_NULL)) {
            cubby_object_remove(spec, key.data);
        } else {
            cubby_object_set_text_take(spec, key, cubby_value_ref(value));
        }
    }
    CUBBY_TRY(cubby_value_failed(settings) ? cubby_fail_memory(error)
                                           : fields_check(settings, spec_fields, 0, error));
    *merged = CUBBY_MOVE(spec);
    return 0;
}

int spec_image_check(int state_fd, const cubby_value *before, const cubby_value *spec,
                     cubby_error *error) {
    const cubby_value *had = cubby_get(before, "image"), *wanted = cubby_get(spec, "image");
    if (cubby_value_equals(had, wanted)) {
        return 0;
    }
    if (had) {
        return cubby_fail(error, CUBBY_INVALID, "a box keeps its image, which its layer stands on");
    }
    if (cubby_get_bool(before, "writable_root", false)) {
        return cubby_fail(error, CUBBY_INVALID, "a box with a root of its own takes no image");
    }
    CUBBY_AUTO_VALUE cubby_value *image = NULL;
    return image_find(state_fd, cubby_as_string(wanted, ""), &image, error);
}

static int64_t bounded(const cubby_value *spec, const char *key, int64_t least, int64_t ceiling) {
    int64_t asked = cubby_get_int(spec, key, 0);
    return asked == 0 ? ceiling : MIN(MAX(asked, least), ceiling);
}

box_limits spec_limits(const cubby_value *spec, const engine_settings *settings) {
    return (box_limits){
        .memory_bytes = bounded(spec, "memory_bytes", MIN_MEMORY_BYTES, settings->memory_bytes),
        .max_processes = bounded(spec, "max_processes", MIN_PROCESSES, settings->max_processes),
        .cpu_percent = bounded(spec, "cpu_percent", 1, settings->cpu_percent),
        .disk_bytes = bounded(spec, "disk_bytes", MIN_DISK_BYTES, settings->disk_bytes),
        .idle_stop_ms = cubby_get_int(spec, "idle_stop_ms", settings->idle_stop_ms),
        .retention_ms = cubby_get_int(spec, "retention_ms", settings->retention_ms),
    };
}

cubby_value *box_limits_value(const box_limits *limits) {
    return CUBBY_OBJECT_OF({"memory_bytes", cubby_int(limits->memory_bytes)},
                           {"max_processes", cubby_int(limits->max_processes)},
                           {"cpu_percent", cubby_int(limits->cpu_percent)},
                           {"disk_bytes", cubby_int(limits->disk_bytes)},
                           {"idle_stop_ms", cubby_int(limits->idle_stop_ms)},
                           {"retention_ms", cubby_int(limits->retention_ms)});
}

int spec_environment(const cubby_value *spec, const cubby_value *given, const process_spec *process,
                     cubby_value **variables, cubby_error *error) {
    const cubby_value *own = process->env;
    CUBBY_TRY(field_check(own, &(field){"env", VARIABLES}, error));
    CUBBY_AUTO_VALUE cubby_value *all = cubby_object();
    for (size_t i = 0; i < CUBBY_COUNT(default_variables); i++) {
        cubby_object_set_take(all, default_variables[i][0], cubby_string(default_variables[i][1]));
    }
    for (size_t i = 0; cubby_get(spec, "image") && i < CUBBY_COUNT(image_variables); i++) {
        cubby_object_set_take(all, image_variables[i][0], cubby_string(image_variables[i][1]));
    }
    if (process->terminal) {
        cubby_object_set_take(all, "TERM", cubby_string("xterm-256color"));
    }
    cubby_object_merge(all, given);
    cubby_object_merge(all, cubby_get(spec, "env"));
    cubby_object_merge(all, own);
    const char *modules = cubby_get_string(all, "PYTHONPATH", "");
    cubby_object_set_take(all, "PYTHONPATH",
                          cubby_string_printf("%s/" ETC_PYTHON "%s%s",
                                              cubby_get(spec, "image") ? IMAGE_OUR_ETC : "/etc",
                                              *modules ? ":" : "", modules));

    *variables = cubby_array();
    for (size_t i = 0; i < cubby_count(all); i++) {
        cubby_text name = cubby_key_at(all, i);
        cubby_array_push_take(*variables,
                              cubby_string_printf("%.*s=%s", (int)name.size, name.data,
                                                  cubby_as_string(cubby_at(all, i), "")));
    }
    return 0;
}
