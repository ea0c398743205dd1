/* The events' payloads as tables. A payload may have no other keys; what is nested in one may. */
#include "tools/host/event_check.h"

#include "sdk/core/fields.h"

#include <string.h>

#define MAX_FILE_IDS 100
#define MAX_LOG_CHARS 65536

#define STRING FIELD_ANY_STRING
#define NEEDED_STRING (FIELD_ANY_STRING | FIELD_REQUIRED)
#define MESSAGE FIELD_OBJECT | FIELDS_OPEN, .fields = message_fields

static const field function_fields[] = {{"name", NEEDED_STRING}, {"arguments", NEEDED_STRING}, {0}};

static const field call_fields[] = {
    {"id", NEEDED_STRING},
    {"type", NEEDED_STRING},
    {"function", FIELD_OBJECT | FIELD_REQUIRED, .fields = function_fields},
    {"provider_specific_fields", FIELD_OBJECT | FIELD_NULL},
    {0},
};

static const field part_fields[] = {{"type", NEEDED_STRING}, {"text", STRING | FIELD_NULL}, {0}};

static const field message_fields[] = {
    {"role", NEEDED_STRING},
    {"name", STRING | FIELD_NULL},
    {"content", STRING | FIELD_ARRAY | FIELD_NULL, FIELD_EACH(FIELD_OBJECT, .fields = part_fields)},
    {"tool_calls", FIELD_ARRAY | FIELD_NULL, FIELD_EACH(FIELD_OBJECT, .fields = call_fields)},
    {"tool_call_id", STRING | FIELD_NULL},
    {"provider_specific_fields", FIELD_OBJECT | FIELD_NULL},
    {"is_final", FIELD_BOOL},
    {"msg_sequence", FIELD_INT, .minimum = INT64_MIN},
    {0},
};

static const struct {
    const char *type;
    field fields[5];
} payloads[] = {
    {"message.delta", {{"chunk", FIELD_REQUIRED | MESSAGE}}},
    {"message.completed",
     {{"message", FIELD_REQUIRED | MESSAGE},
      {"file_ids", FIELD_ARRAY, .maximum = MAX_FILE_IDS, FIELD_EACH(STRING)}}},
    {"tool.call.started",
     {{"tool_call_id", NEEDED_STRING}, {"tool_name", NEEDED_STRING}, {"parameters", FIELD_OBJECT}}},
    {"tool.call.completed",
     {{"tool_call_id", NEEDED_STRING},
      {"tool_name", NEEDED_STRING},
      {"result", FIELD_OBJECT | FIELD_NULL},
      {"error", STRING | FIELD_NULL}}},
    {"state.updated",
     {{"scope", NEEDED_STRING, FIELD_ONE_OF("conversation", "actor", "subject", "runner")},
      {"key", NEEDED_STRING},
      {"value", FIELD_ANY | FIELD_REQUIRED}}},
    {"action.requested",
     {{"action", NEEDED_STRING},
      {"target", FIELD_OBJECT | FIELD_NULL},
      {"payload", FIELD_OBJECT | FIELD_NULL}}},
    {"run.completed", {{"finish_reason", STRING}, {"message", FIELD_NULL | MESSAGE}}},
    {"run.failed", {{"error", NEEDED_STRING}, {"code", STRING}, {"retryable", FIELD_BOOL}}},
    {"processor.log",
     {{"text", NEEDED_STRING, .maximum = MAX_LOG_CHARS},
      {"level", STRING, FIELD_ONE_OF("debug", "info", "warning", "error")}}},
};

int event_check(const char *type, const cubby_value *data, cubby_error *error) {
    for (size_t i = 0; i < CUBBY_COUNT(payloads); i++) {
        if (strcmp(type, payloads[i].type) == 0) {
            return fields_check(data, payloads[i].fields, 0, error) < 0
                       ? cubby_error_prefix(error, "invalid %s payload", type)
                       : 0;
        }
    }
    return cubby_fail(error, CUBBY_INVALID, "unknown result type: %s", type);
}
