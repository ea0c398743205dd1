/* The keys that each part of a scenario may have. */
#include "tools/harness/scenario.h"

#include "sdk/core/file.h"
#include "tools/harness/pattern.h"
#include "tools/model/reply.h"
#include "tools/model/shape.h"

#define PATTERN FIELD_OBJECT, .check = pattern_check

/* Wants from `least` to one of the keys. */
static int check_choice(const cubby_value *object, const char *const *keys, size_t least,
                        cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer names = cubby_buffer_init(sizeof error->message);
    size_t count = 0;
    for (const char *const *key = keys; *key; key++) {
        count += cubby_get(object, *key) != NULL;
        cubby_buffer_printf(&names, "%s%s", key == keys ? "" : ", ", *key);
    }
    if (count < least || count > 1) {
        return cubby_fail(error, CUBBY_INVALID, "expected %s one of the keys %s",
                          least > 0 ? "exactly" : "at most", cubby_buffer_text(&names).data);
    }
    return 0;
}

static int check_source(const cubby_value *attachment, cubby_error *error) {
    return check_choice(attachment, (const char *[]){"text", "base64", "file", "random", NULL}, 0,
                        error);
}

static const field attachment_fields[] = {
    {"name", FIELD_ANY_STRING | FIELD_REQUIRED},
    {"text", FIELD_ANY_STRING},
    {"base64", FIELD_ANY_STRING},
    {"file", FIELD_ANY_STRING},
    {"random", SHAPE_COUNT},
    {0},
};
static const field attachment_field = {NULL, FIELD_OBJECT, .fields = attachment_fields,
                                       .check = check_source};

static int check_piece(const cubby_value *piece, cubby_error *error) {
    static const field mention[] = {{"mention", FIELD_ANY_STRING}, {"name", FIELD_ANY_STRING}, {0}};
    static const field quote[] = {
        {"quote", FIELD_ANY_STRING | FIELD_REQUIRED},
        {"sender", FIELD_ANY_STRING},
        {"name", FIELD_ANY_STRING},
        {0},
    };
    return cubby_value_is(piece, CUBBY_STRING)
               ? 0
               : fields_check(piece, cubby_get(piece, "mention") ? mention : quote,
                              FIELDS_DESCRIBED, error);
}

static const field piece_field = {NULL, FIELD_ANY_STRING | FIELD_OBJECT, .check = check_piece};

static int check_ending(const cubby_value *fault, cubby_error *error) {
    static const char *const endings[] = {"reply", "error", "hang", "disconnect", "merge", NULL};
    return check_choice(fault, endings, 0, error);
}

static const field fault_fields[] = {
    {"action", FIELD_ANY_STRING | FIELD_REQUIRED},
    {"when", PATTERN},
    {"after", PATTERN},
    {"skip", SHAPE_COUNT},
    {"times", SHAPE_COUNT},
    {"delay_ms", SHAPE_COUNT},
    {"reply", FIELD_OBJECT},
    {"stream", FIELD_ARRAY},
    {"error", FIELD_ANY_STRING},
    {"error_data", FIELD_OBJECT},
    {"hang", FIELD_BOOL},
    {"disconnect", FIELD_BOOL},
    {"perform", FIELD_BOOL},
    {"merge", FIELD_OBJECT},
    {0},
};
static const field fault_field = {NULL, FIELD_OBJECT, .fields = fault_fields,
                                  .check = check_ending};

static int check_action(const cubby_value *interruption, cubby_error *error) {
    static const char *const actions[] = {"cancel", "steer", "run", "stop_box", NULL};
    return check_choice(interruption, actions, 1, error);
}

static const field interruption_fields[] = {
    {"on", PATTERN},
    {"after_ms", SHAPE_COUNT},
    {"cancel", FIELD_BOOL},
    {"steer", FIELD_ANY_STRING | FIELD_ARRAY, .each = &piece_field},
    {"sender", FIELD_ANY_STRING},
    {"name", FIELD_ANY_STRING},
    {"attach", FIELD_ARRAY, .each = &attachment_field},
    {"run", FIELD_ANY_STRING},
    {"stop_box", FIELD_BOOL},
    {0},
};

static const field expectation_fields[] = {
    {"answer", FIELD_ANY},  {"failure", FIELD_ANY},     {"files", FIELD_ANY},
    {"said", FIELD_ANY},    {"events", FIELD_ANY},      {"dropped", FIELD_ANY},
    {"calls", FIELD_ANY},   {"requests", FIELD_ANY},    {"tools", FIELD_ANY},
    {"results", FIELD_ANY}, {"attachments", FIELD_ANY}, {"reuse_key", FIELD_ANY},
    {"box", FIELD_OBJECT},  {"duration_ms", FIELD_ANY}, {0},
};

static const field turn_fields[] = {
    {"say", FIELD_ANY_STRING | FIELD_ARRAY | FIELD_REQUIRED, .each = &piece_field},
    {"chat", FIELD_ANY_STRING},
    {"sender", FIELD_ANY_STRING},
    {"name", FIELD_ANY_STRING},
    {"group", FIELD_BOOL},
    {"attach", FIELD_ARRAY, .each = &attachment_field},
    {"agent", FIELD_BOOL},
    {"settings", FIELD_OBJECT},
    {"context", FIELD_OBJECT},
    {"model", FIELD_ARRAY, .each = &reply_field},
    {"faults", FIELD_ARRAY, .each = &fault_field},
    {"during", FIELD_ARRAY,
     FIELD_EACH(FIELD_OBJECT, .fields = interruption_fields, .check = check_action)},
    {"start_ms", SHAPE_COUNT},
    {"expect", PATTERN, .fields = expectation_fields},
    {0},
};

/* A step that is not a turn is known by the first key of its table. */
static const field step_kinds[][4] = {
    {{"together", FIELD_ARRAY, .maximum = SCENARIO_MAX_TOGETHER,
      FIELD_EACH(FIELD_OBJECT, .fields = turn_fields)}},
    {{"run", FIELD_ANY_STRING}, {"chat", FIELD_ANY_STRING}, {"expect", PATTERN}},
    {{"host_file", FIELD_ANY_STRING},
     {"text", FIELD_ANY_STRING},
     {"expect", FIELD_ANY, .check = pattern_check}},
    {{"history", FIELD_ARRAY}, {"chat", FIELD_ANY_STRING}},
    {{"state", FIELD_OBJECT}, {"chat", FIELD_ANY_STRING}},
    {{"check", PATTERN}},
    {{"restart", FIELD_BOOL}},
    {{"wait_ms", SHAPE_COUNT}},
};

static int check_step(const cubby_value *step, cubby_error *error) {
    const char *names[CUBBY_COUNT(step_kinds) + 2] = {"say"};
    for (size_t i = 0; i < CUBBY_COUNT(step_kinds); i++) {
        names[i + 1] = step_kinds[i][0].name;
        if (cubby_get(step, names[i + 1])) {
            return fields_check(step, step_kinds[i], FIELDS_DESCRIBED, error);
        }
    }
    return cubby_get(step, "say") ? fields_check(step, turn_fields, FIELDS_DESCRIBED, error)
                                  : check_choice(step, names, 1, error);
}

static const field scenario_fields[] = {
    {"version", SHAPE_COUNT},
    {"plugin", FIELD_ANY_STRING},
    {"settings", FIELD_OBJECT},
    {"context", FIELD_OBJECT},
    {"faults", FIELD_ARRAY, .each = &fault_field},
    {"boxes", FIELD_OBJECT},
    {"steps", FIELD_ARRAY | FIELD_NOT_EMPTY | FIELD_REQUIRED,
     FIELD_EACH(FIELD_OBJECT, .check = check_step)},
    {0},
};

int scenario_read(const char *path, cubby_value **scenario, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *document = NULL;
    CUBBY_TRY(file_read_json(path, &document, error));
    CUBBY_TRY(fields_check_format(document, "version", SHAPE_VERSION, error));
    CUBBY_TRY(fields_check(document, scenario_fields, FIELDS_DESCRIBED, error));
    *scenario = CUBBY_MOVE(document);
    return 0;
}
