/* LangBot's models as tables of fields, and the rest of its wire's conventions. */
#include "box/doors/langbot/wire.h"

#include <cubby/encoding.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

enum {
    MAX_NUMBER = 1000000000,
    MAX_NAME_BYTES = 4096,
    MAX_MOUNTS = 32,
};

typedef enum field_type {
    FIELD_SCRIPT,
    FIELD_NAME,
    FIELD_PATH,
    FIELD_CHOICE,
    FIELD_COUNT,
    FIELD_SHARE,
    FIELD_SWITCH,
    FIELD_VARIABLES,
    FIELD_WORDS,
    FIELD_MOUNTS,
} field_type;

typedef struct field {
    const char *name;
    field_type type;
    const char *text; /* The default; for a choice, all of them with the default first. */
    int64_t number;   /* The default. */
    int64_t least;
    bool required;
    bool lasting;
} field;

static const field box_fields[] = {
    {"session_id", FIELD_NAME, .required = true},
    {"cmd", FIELD_SCRIPT, .text = ""},
    {"workdir", FIELD_PATH},
    {"timeout_sec", FIELD_COUNT, .number = 30, .least = 1},
    {"env", FIELD_VARIABLES},
    {"extra_mounts", FIELD_MOUNTS},
    {"network", FIELD_CHOICE, .text = "off on", .lasting = true},
    {"image", FIELD_NAME, .text = "rockchin/langbot-sandbox:latest", .lasting = true},
    {"host_path", FIELD_PATH, .lasting = true},
    {"host_path_mode", FIELD_CHOICE, .text = "rw ro none", .lasting = true},
    {"mount_path", FIELD_PATH, .text = WIRE_WORKSPACE, .lasting = true},
    {"persistent", FIELD_SWITCH, .lasting = true},
    {"cpus", FIELD_SHARE, .number = 1, .lasting = true},
    {"memory_mb", FIELD_COUNT, .number = 512, .least = 32, .lasting = true},
    {"pids_limit", FIELD_COUNT, .number = 128, .least = 1, .lasting = true},
    {"read_only_rootfs", FIELD_SWITCH, .number = true, .lasting = true},
    {"workspace_quota_mb", FIELD_COUNT, .lasting = true},
    {NULL},
};

static const field mount_fields[] = {
    {"host_path", FIELD_PATH, .required = true},
    {"mount_path", FIELD_PATH, .required = true},
    {"mode", FIELD_CHOICE, .text = "rw ro none"},
    {NULL},
};

static const field process_fields[] = {
    {"process_id", FIELD_NAME, .text = "default"},
    {"command", FIELD_NAME, .required = true},
    {"args", FIELD_WORDS},
    {"env", FIELD_VARIABLES},
    {"cwd", FIELD_PATH, .text = WIRE_WORKSPACE},
    {NULL},
};

static bool is_choice(const char *choices, cubby_text word) {
    while (*choices) {
        size_t size = strcspn(choices, " ");
        if (size == word.size && memcmp(choices, word.data, size) == 0) {
            return true;
        }
        choices += size + (choices[size] == ' ');
    }
    return false;
}

static bool holds_strings(const cubby_value *container, cubby_type type) {
    for (size_t i = 0; i < cubby_count(container); i++) {
        if (!cubby_as_string(cubby_at(container, i), NULL)) {
            return false;
        }
    }
    return cubby_value_is(container, type);
}

/* NULL if `value` suits the field; else what would. */
static const char *unmet_need(const field *rule, const cubby_value *value) {
    const char *string = cubby_as_string(value, NULL);
    cubby_text text = cubby_text_trim(cubby_as_text(value));
    bool is_name = string && text.size > 0 && text.size <= MAX_NAME_BYTES;
    double number = cubby_as_float(value, -1);
    switch (rule->type) {
    case FIELD_SCRIPT:
        return string ? NULL : "text with no NUL";
    case FIELD_NAME:
        return is_name ? NULL : "text of 1 to 4096 bytes";
    case FIELD_PATH:
        return is_name && text.data[0] == '/' ? NULL : "an absolute path";
    case FIELD_CHOICE:
        return is_choice(rule->text, text) ? NULL : "one of: ";
    case FIELD_COUNT:
        return cubby_value_is(value, CUBBY_INT) && number >= (double)rule->least &&
                       number <= MAX_NUMBER
                   ? NULL
                   : "a whole number, at least ";
    case FIELD_SHARE:
        return number > 0 && number <= MAX_NUMBER ? NULL : "a number above 0";
    case FIELD_SWITCH:
        return cubby_value_is(value, CUBBY_BOOL) ? NULL : "true or false";
    case FIELD_VARIABLES:
        return holds_strings(value, CUBBY_OBJECT) ? NULL : "an object of strings";
    case FIELD_WORDS:
        return holds_strings(value, CUBBY_ARRAY) ? NULL : "a list of strings";
    default:
        return cubby_value_is(value, CUBBY_ARRAY) && cubby_count(value) <= MAX_MOUNTS
                   ? NULL
                   : "a list of at most 32 mounts";
    }
}

static cubby_value *default_of(const field *rule) {
    switch (rule->type) {
    case FIELD_CHOICE:
        return cubby_string_text((cubby_text){rule->text, strcspn(rule->text, " ")});
    case FIELD_COUNT:
        return cubby_int(rule->number);
    case FIELD_SHARE:
        return cubby_float((double)rule->number);
    case FIELD_SWITCH:
        return cubby_bool(rule->number);
    case FIELD_VARIABLES:
        return cubby_object();
    case FIELD_WORDS:
    case FIELD_MOUNTS:
        return cubby_array();
    default:
        return cubby_string(rule->text);
    }
}

static int refuse_field(const field *rule, const char *need, cubby_error *error) {
    if (rule->type == FIELD_COUNT) {
        return cubby_fail(error, CUBBY_INVALID, "%s must be %s%lld", rule->name, need,
                          (long long)rule->least);
    }
    return cubby_fail(error, CUBBY_INVALID, "%s must be %s%s", rule->name, need,
                      rule->type == FIELD_CHOICE ? rule->text : "");
}

/* Fields that the table lacks are dropped, so that a later LangBot may add some. */
static int read_fields(const field *rules, const cubby_value *data, cubby_value **read,
                       cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *fields = cubby_object();
    for (const field *rule = rules; rule->name; rule++) {
        const cubby_value *value = cubby_get(data, rule->name);
        if (cubby_value_type(value) == CUBBY_NULL && !rule->required) {
            cubby_object_set_take(fields, rule->name, default_of(rule));
            continue;
        }
        const char *need = unmet_need(rule, value);
        if (need) {
            return refuse_field(rule, need, error);
        }
        cubby_text trimmed = cubby_text_trim(cubby_as_text(value));
        bool padded = trimmed.size != cubby_as_text(value).size;
        cubby_object_set_take(fields, rule->name,
                              padded ? cubby_string_text(trimmed) : cubby_value_ref(value));
    }
    *read = CUBBY_MOVE(fields);
    return 0;
}

int wire_box_spec(const cubby_value *data, cubby_value **spec, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *read = NULL;
    CUBBY_TRY(read_fields(box_fields, data, &read, error));
    if (!cubby_get_string(read, "workdir", NULL)) {
        cubby_object_set_take(read, "workdir", cubby_value_ref(cubby_get(read, "mount_path")));
    }
    CUBBY_AUTO_VALUE cubby_value *mounts = cubby_array();
    const cubby_value *asked = cubby_get(read, "extra_mounts");
    for (size_t i = 0; i < cubby_count(asked); i++) {
        CUBBY_AUTO_VALUE cubby_value *mount = NULL;
        if (read_fields(mount_fields, cubby_at(asked, i), &mount, error) < 0) {
            return cubby_error_prefix(error, "extra_mounts[%zu]", i);
        }
        if (!cubby_text_equals(cubby_get_text(mount, "mode"), "none")) {
            cubby_array_push_take(mounts, CUBBY_MOVE(mount));
        }
    }
    cubby_object_set_take(read, "extra_mounts", CUBBY_MOVE(mounts));
    *spec = CUBBY_MOVE(read);
    return 0;
}

int wire_process_spec(const cubby_value *data, cubby_value **spec, cubby_error *error) {
    return read_fields(process_fields, data, spec, error);
}

cubby_value *wire_session_settings(const cubby_value *spec) {
    cubby_value *settings = cubby_object();
    for (const field *rule = box_fields; rule->name; rule++) {
        if (rule->lasting) {
            cubby_object_set_take(settings, rule->name,
                                  cubby_value_ref(cubby_get(spec, rule->name)));
        }
    }
    return settings;
}

int wire_tenant(const char *instance, const char *workspace, int64_t generation, tenant *named,
                cubby_error *error) {
    cubby_text name = cubby_text_trim(cubby_text_of(workspace));
    if (name.size == 0 || name.size > MAX_NAME_BYTES || generation < 1) {
        return cubby_fail(error, CUBBY_DENIED,
                          "PermissionError: a Workspace and its placement generation are required");
    }
    CUBBY_AUTO_BUFFER cubby_buffer pair = cubby_buffer_init(2 * MAX_NAME_BYTES);
    cubby_buffer_append(&pair, instance, strlen(instance) + 1);
    cubby_buffer_append_text(&pair, name);
    CUBBY_TRY(cubby_buffer_check(&pair, "a Workspace's name", error));
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, cubby_buffer_text(&pair));
    snprintf(named->name, sizeof named->name, "ws-%.24s", digest);
    named->generation = generation;
    return 0;
}

bool wire_is_namespace(const char *name) {
    return strlen(name) == WIRE_NAMESPACE_SIZE - 1 && strncmp(name, "ws-", 3) == 0 &&
           name[3 + strspn(name + 3, "0123456789abcdef")] == '\0';
}

int wire_session_id(const cubby_value *data, char id[WIRE_ID_SIZE], cubby_error *error) {
    static const char plain[] = LETTERS "0123456789_.-";
    const char *given = cubby_get_string(data, "session_id", "");
    size_t size = 0;
    for (bool replaced = false; *given && size < WIRE_ID_SIZE - 1; given++) {
        bool replacing = !strchr(plain, *given);
        char next = *(replacing ? "-" : given);
        if (!(replacing && replaced) && (size > 0 || next != '-')) {
            id[size++] = next;
        }
        replaced = replacing;
    }
    while (size > 0 && id[size - 1] == '-') {
        size--;
    }
    id[size] = '\0';
    if (size == 0 || *given) {
        return cubby_fail(error, CUBBY_INVALID,
                          "session_id must have 1 to %d letters, digits, dots or dashes",
                          WIRE_ID_SIZE - 1);
    }
    return 0;
}

/* The longest start of `text` that JSON can hold in `budget` bytes. */
static cubby_text head_within(cubby_text text, size_t budget) {
    cubby_text rest = text;
    while (rest.size > 0) {
        cubby_text after = {rest.data + 1, rest.size - 1};
        unsigned char first = (unsigned char)rest.data[0];
        size_t cost = 1;
        if (first >= 0x80) {
            after = rest;
            bool replaced = cubby_text_next(&after) == CUBBY_REPLACEMENT_CHARACTER;
            cost = replaced ? 3 : rest.size - after.size;
        } else if (first < ' ' || first == '"' || first == '\\') {
            cost = first && strchr("\b\t\n\f\r\"\\", first) ? 2 : 6;
        }
        if (cost > budget) {
            break;
        }
        budget -= cost;
        rest = after;
    }
    return (cubby_text){text.data, text.size - rest.size};
}

cubby_value *wire_output(cubby_text kept, uint64_t written, size_t max_json_bytes) {
    cubby_text head =
        head_within(kept.size < written ? cubby_text_whole_chars(kept) : kept, max_json_bytes);
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(&out, cubby_text_trim(head));
    if (head.size < written) {
        cubby_buffer_printf(&out, "\n... [raw output clipped at %zu bytes, %llu bytes discarded]",
                            head.size, (unsigned long long)(written - head.size));
    }
    return cubby_string_take(&out);
}

cubby_value *wire_time(int64_t epoch_ms) {
    time_t seconds = (time_t)(epoch_ms / 1000);
    struct tm parts;
    char text[32];
    strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &parts));
    return cubby_string_printf("%s.%03dZ", text, (int)(epoch_ms % 1000));
}

int wire_name_error(cubby_error *error) {
    cubby_text first_word = {error->message, strspn(error->message, LETTERS)};
    if (cubby_text_ends_with(first_word, "Error") && error->message[first_word.size] == ':') {
        return error->code;
    }
    switch (error->code) {
    case CUBBY_INVALID:
    case CUBBY_DENIED:
    case CUBBY_NOT_FOUND:
    case CUBBY_TOO_LARGE:
        return cubby_error_prefix(error, "BoxValidationError");
    case CUBBY_BUSY:
    case CUBBY_LIMIT:
        return cubby_error_prefix(error, "BoxCapacityExceededError");
    case CUBBY_UNAVAILABLE:
        return cubby_error_prefix(error, "BoxBackendUnavailableError");
    default:
        return cubby_error_prefix(error, "BoxError");
    }
}
