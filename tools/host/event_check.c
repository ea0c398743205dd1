/* The events' payloads as tables. A payload may have no other keys; what is nested in one may. */
#include "tools/host/event_check.h"

#include <string.h>

#define MAX_FILE_IDS 100
#define MAX_LOG_CHARS 65536

enum {
    NONE = 1 << CUBBY_NULL,
    BOOL = 1 << CUBBY_BOOL,
    INT = 1 << CUBBY_INT,
    STRING = 1 << CUBBY_STRING,
    ARRAY = 1 << CUBBY_ARRAY,
    OBJECT = 1 << CUBBY_OBJECT,
    ANY = 0xff,
    REQUIRED = 1 << 8,
};

typedef struct field {
    const char *name;
    unsigned types;
    const struct field *members; /* Of the object, or of each object in the array. */
    bool (*allows)(const cubby_value *value);
} field;

static bool is_one_of(const cubby_value *value, const char *const *words) {
    while (*words && !cubby_text_equals(cubby_as_text(value), *words)) {
        words++;
    }
    return *words != NULL;
}

static bool is_scope(const cubby_value *value) {
    return is_one_of(value, (const char *[]){"conversation", "actor", "subject", "runner", NULL});
}

static bool is_level(const cubby_value *value) {
    return is_one_of(value, (const char *[]){"debug", "info", "warning", "error", NULL});
}

static bool is_log_text(const cubby_value *value) {
    return cubby_text_count_chars(cubby_as_text(value)) <= MAX_LOG_CHARS;
}

static bool is_id_list(const cubby_value *value) {
    for (size_t i = 0; i < cubby_count(value); i++) {
        if (!cubby_value_is(cubby_at(value, i), CUBBY_STRING)) {
            return false;
        }
    }
    return cubby_count(value) <= MAX_FILE_IDS;
}

static const field function_fields[] = {
    {"name", STRING | REQUIRED}, {"arguments", STRING | REQUIRED}, {NULL}};
static const field call_fields[] = {{"id", STRING | REQUIRED},
                                    {"type", STRING | REQUIRED},
                                    {"function", OBJECT | REQUIRED, function_fields},
                                    {"provider_specific_fields", OBJECT | NONE},
                                    {NULL}};
static const field part_fields[] = {{"type", STRING | REQUIRED}, {"text", STRING | NONE}, {NULL}};
static const field message_fields[] = {{"role", STRING | REQUIRED},
                                       {"name", STRING | NONE},
                                       {"content", STRING | ARRAY | NONE, part_fields},
                                       {"tool_calls", ARRAY | NONE, call_fields},
                                       {"tool_call_id", STRING | NONE},
                                       {"provider_specific_fields", OBJECT | NONE},
                                       {"is_final", BOOL},
                                       {"msg_sequence", INT},
                                       {NULL}};

static const struct {
    const char *type;
    field fields[5];
} payloads[] = {
    {"message.delta", {{"chunk", OBJECT | REQUIRED, message_fields}}},
    {"message.completed",
     {{"message", OBJECT | REQUIRED, message_fields}, {"file_ids", ARRAY, NULL, is_id_list}}},
    {"tool.call.started",
     {{"tool_call_id", STRING | REQUIRED},
      {"tool_name", STRING | REQUIRED},
      {"parameters", OBJECT}}},
    {"tool.call.completed",
     {{"tool_call_id", STRING | REQUIRED},
      {"tool_name", STRING | REQUIRED},
      {"result", OBJECT | NONE},
      {"error", STRING | NONE}}},
    {"state.updated",
     {{"scope", STRING | REQUIRED, NULL, is_scope},
      {"key", STRING | REQUIRED},
      {"value", ANY | REQUIRED}}},
    {"action.requested",
     {{"action", STRING | REQUIRED}, {"target", OBJECT | NONE}, {"payload", OBJECT | NONE}}},
    {"run.completed", {{"finish_reason", STRING}, {"message", OBJECT | NONE, message_fields}}},
    {"run.failed", {{"error", STRING | REQUIRED}, {"code", STRING}, {"retryable", BOOL}}},
    {"processor.log",
     {{"text", STRING | REQUIRED, NULL, is_log_text}, {"level", STRING, NULL, is_level}}},
};

static int check_object(const cubby_value *object, const field *fields, cubby_error *error);

static int check_field(const cubby_value *value, const field *rule, cubby_error *error) {
    if (!value) {
        return rule->types & REQUIRED ? cubby_fail(error, CUBBY_INVALID, "it is required") : 0;
    }
    cubby_type type = cubby_value_type(value);
    if (!(rule->types & (1u << type))) {
        return cubby_fail(error, CUBBY_INVALID, "wrong type, %s", cubby_type_name(type));
    }
    if (rule->allows && !rule->allows(value)) {
        return cubby_fail(error, CUBBY_INVALID, "this value is not allowed");
    }
    if (rule->members && type == CUBBY_OBJECT) {
        return check_object(value, rule->members, error);
    }
    for (size_t i = 0; rule->members && i < cubby_count(value); i++) {
        CUBBY_TRY(check_object(cubby_at(value, i), rule->members, error));
    }
    return 0;
}

static int check_object(const cubby_value *object, const field *fields, cubby_error *error) {
    for (const field *rule = fields; rule->name; rule++) {
        if (check_field(cubby_get(object, rule->name), rule, error) < 0) {
            return cubby_error_prefix(error, "%s", rule->name);
        }
    }
    return 0;
}

static int check_payload(const cubby_value *data, const field *fields, cubby_error *error) {
    if (data && !cubby_value_is(data, CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_INVALID, "data must be an object");
    }
    for (size_t i = 0; i < cubby_count(data); i++) {
        cubby_text key = cubby_key_at(data, i);
        const field *rule = fields;
        while (rule->name && !cubby_text_equals(key, rule->name)) {
            rule++;
        }
        if (!rule->name) {
            return cubby_fail(error, CUBBY_INVALID, "unknown key %.*s", (int)key.size, key.data);
        }
    }
    return check_object(data, fields, error);
}

int event_check(const char *type, const cubby_value *data, cubby_error *error) {
    for (size_t i = 0; i < CUBBY_COUNT(payloads); i++) {
        if (strcmp(type, payloads[i].type) == 0) {
            return check_payload(data, payloads[i].fields, error) < 0
                       ? cubby_error_prefix(error, "invalid %s payload", type)
                       : 0;
        }
    }
    return cubby_fail(error, CUBBY_INVALID, "unknown result type: %s", type);
}
