/* LangBot's models as tables of fields, and the rest of its wire's conventions. */
#include "box/doors/langbot/wire.h"

#include "sdk/core/fields.h"

#include <cubby/encoding.h>
#include <stdio.h>
#include <string.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

enum {
    MAX_NUMBER = 1000000000,
    MAX_NAME_BYTES = 4096,
    MAX_MOUNTS = 32,
};

static bool is_name(const cubby_value *value) {
    return cubby_as_text(value).size <= MAX_NAME_BYTES;
}

static bool is_path(const cubby_value *value) {
    return is_name(value) && cubby_as_text(value).data[0] == '/';
}

static bool is_positive(const cubby_value *value) {
    return cubby_as_float(value, 0) > 0;
}

#define NAME FIELD_TEXT, .test = is_name, .wanted = "text of 1 to 4096 bytes"
#define PATH FIELD_TEXT, .test = is_path, .wanted = "an absolute path"
#define COUNT FIELD_INT, .maximum = MAX_NUMBER
#define MODE FIELD_TEXT, FIELD_ONE_OF("rw", "ro", "none"), .default_string = "rw"
#define VARIABLES FIELD_OBJECT | FIELD_DEFAULT_ZERO, FIELD_EACH(FIELD_STRING)

/* A BoxSpec has these two tables' fields. The second's last as long as its lease. */
static const field command_fields[] = {
    {"session_id", FIELD_REQUIRED | NAME},
    {"cmd", FIELD_STRING, .default_string = ""},
    {"workdir", PATH},
    {"timeout_sec", COUNT, .minimum = 1, .default_number = 30},
    {"env", VARIABLES},
    {"extra_mounts", FIELD_ARRAY, .maximum = MAX_MOUNTS},
    {0},
};

static const field lease_fields[] = {
    {"network", FIELD_TEXT, FIELD_ONE_OF("off", "on"), .default_string = "off"},
    {"image", NAME, .default_string = "rockchin/langbot-sandbox:latest"},
    {"host_path", PATH},
    {"host_path_mode", MODE},
    {"mount_path", PATH, .default_string = WIRE_WORKSPACE},
    {"persistent", FIELD_BOOL | FIELD_DEFAULT_ZERO},
    {"cpus", FIELD_NUMBER, .maximum = MAX_NUMBER, .test = is_positive, .wanted = "a number above 0",
     .default_number = 1},
    {"memory_mb", COUNT, .minimum = 32, .default_number = 512},
    {"pids_limit", COUNT, .minimum = 1, .default_number = 128},
    {"read_only_rootfs", FIELD_BOOL, .default_number = true},
    {"workspace_quota_mb", FIELD_DEFAULT_ZERO | COUNT},
    {0},
};

static const field mount_fields[] = {
    {"host_path", FIELD_REQUIRED | PATH},
    {"mount_path", FIELD_REQUIRED | PATH},
    {"mode", MODE},
    {0},
};

static const field process_fields[] = {
    {"process_id", NAME, .default_string = "default"},
    {"command", FIELD_REQUIRED | NAME},
    {"args", FIELD_ARRAY | FIELD_DEFAULT_ZERO, FIELD_EACH(FIELD_STRING)},
    {"env", VARIABLES},
    {"cwd", PATH, .default_string = WIRE_WORKSPACE},
    {0},
};

/* Strings are trimmed. Fields that the table lacks are dropped, so that a later LangBot may add
 * some. */
static int read_fields(const field *fields, const cubby_value *data, cubby_value **read,
                       cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *known = fields_with_defaults(data, fields);
    for (const field *row = fields; row->name; row++) {
        cubby_text text = cubby_get_text(known, row->name), trimmed = cubby_text_trim(text);
        if (trimmed.size != text.size) {
            cubby_object_set_take(known, row->name, cubby_string_text(trimmed));
        }
    }
    CUBBY_TRY(fields_check(known, fields, 0, error));
    *read = CUBBY_MOVE(known);
    return 0;
}

int wire_box_spec(const cubby_value *data, cubby_value **spec, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *read = NULL, *lasting = NULL;
    CUBBY_TRY(read_fields(command_fields, data, &read, error));
    CUBBY_TRY(read_fields(lease_fields, data, &lasting, error));
    cubby_object_merge(read, lasting);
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
    for (const field *row = lease_fields; row->name; row++) {
        cubby_object_set_take(settings, row->name, cubby_value_ref(cubby_get(spec, row->name)));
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
