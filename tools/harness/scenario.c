/* The keys that each part of a scenario may have. */
#include "tools/harness/scenario.h"

#include "sdk/core/file.h"
#include "tools/harness/pattern.h"
#include "tools/model/reply.h"
#include "tools/model/shape.h"

#define LIST (SHAPE_ARRAY | SHAPE_EACH)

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

static int check_attachment(const cubby_value *attachment, cubby_error *error) {
    static const shape_key keys[] = {
        {"name", SHAPE_STRING | SHAPE_REQUIRED},
        {"text", SHAPE_STRING},
        {"base64", SHAPE_STRING},
        {"file", SHAPE_STRING},
        {"random", SHAPE_COUNT},
        {NULL},
    };
    static const char *const sources[] = {"text", "base64", "file", "random", NULL};
    CUBBY_TRY(shape_check(attachment, keys, error));
    return check_choice(attachment, sources, 0, error);
}

static int check_piece(const cubby_value *piece, cubby_error *error) {
    static const shape_key mention[] = {{"mention", SHAPE_STRING}, {"name", SHAPE_STRING}, {NULL}};
    static const shape_key quote[] = {
        {"quote", SHAPE_STRING | SHAPE_REQUIRED},
        {"sender", SHAPE_STRING},
        {"name", SHAPE_STRING},
        {NULL},
    };
    return cubby_value_is(piece, CUBBY_STRING)
               ? 0
               : shape_check(piece, cubby_get(piece, "mention") ? mention : quote, error);
}

static int check_fault(const cubby_value *fault, cubby_error *error) {
    static const shape_key keys[] = {
        {"action", SHAPE_STRING | SHAPE_REQUIRED},
        {"when", SHAPE_OBJECT, pattern_check},
        {"after", SHAPE_OBJECT, pattern_check},
        {"skip", SHAPE_COUNT},
        {"times", SHAPE_COUNT},
        {"delay_ms", SHAPE_COUNT},
        {"reply", SHAPE_OBJECT},
        {"stream", SHAPE_ARRAY},
        {"error", SHAPE_STRING},
        {"error_data", SHAPE_OBJECT},
        {"hang", SHAPE_BOOL},
        {"disconnect", SHAPE_BOOL},
        {"perform", SHAPE_BOOL},
        {"merge", SHAPE_OBJECT},
        {NULL},
    };
    static const char *const endings[] = {"reply", "error", "hang", "disconnect", "merge", NULL};
    CUBBY_TRY(shape_check(fault, keys, error));
    return check_choice(fault, endings, 0, error);
}

static int check_interruption(const cubby_value *interruption, cubby_error *error) {
    static const shape_key keys[] = {
        {"on", SHAPE_OBJECT, pattern_check},
        {"after_ms", SHAPE_COUNT},
        {"cancel", SHAPE_BOOL},
        {"steer", SHAPE_STRING | LIST, check_piece},
        {"sender", SHAPE_STRING},
        {"name", SHAPE_STRING},
        {"attach", LIST, check_attachment},
        {"run", SHAPE_STRING},
        {"stop_box", SHAPE_BOOL},
        {NULL},
    };
    static const char *const actions[] = {"cancel", "steer", "run", "stop_box", NULL};
    CUBBY_TRY(shape_check(interruption, keys, error));
    return check_choice(interruption, actions, 1, error);
}

static int check_expectation(const cubby_value *expect, cubby_error *error) {
    static const shape_key keys[] = {
        {"answer", SHAPE_ANY},  {"failure", SHAPE_ANY},     {"files", SHAPE_ANY},
        {"said", SHAPE_ANY},    {"events", SHAPE_ANY},      {"dropped", SHAPE_ANY},
        {"calls", SHAPE_ANY},   {"requests", SHAPE_ANY},    {"tools", SHAPE_ANY},
        {"results", SHAPE_ANY}, {"attachments", SHAPE_ANY}, {"reuse_key", SHAPE_ANY},
        {"box", SHAPE_OBJECT},  {"duration_ms", SHAPE_ANY}, {NULL},
    };
    CUBBY_TRY(shape_check(expect, keys, error));
    return pattern_check(expect, error);
}

static int check_turn(const cubby_value *turn, cubby_error *error) {
    static const shape_key keys[] = {
        {"say", SHAPE_STRING | LIST | SHAPE_REQUIRED, check_piece},
        {"chat", SHAPE_STRING},
        {"sender", SHAPE_STRING},
        {"name", SHAPE_STRING},
        {"group", SHAPE_BOOL},
        {"attach", LIST, check_attachment},
        {"agent", SHAPE_BOOL},
        {"settings", SHAPE_OBJECT},
        {"context", SHAPE_OBJECT},
        {"model", LIST, reply_check},
        {"faults", LIST, check_fault},
        {"during", LIST, check_interruption},
        {"start_ms", SHAPE_COUNT},
        {"expect", SHAPE_OBJECT, check_expectation},
        {NULL},
    };
    return shape_check(turn, keys, error);
}

static int check_step(const cubby_value *step, cubby_error *error) {
    static const shape_key kinds[][5] = {
        {{"together", LIST, check_turn}},
        {{"run", SHAPE_STRING}, {"chat", SHAPE_STRING}, {"expect", SHAPE_OBJECT, pattern_check}},
        {{"host_file", SHAPE_STRING}, {"text", SHAPE_STRING}, {"expect", SHAPE_ANY, pattern_check}},
        {{"history", SHAPE_ARRAY}, {"chat", SHAPE_STRING}},
        {{"state", SHAPE_OBJECT}, {"chat", SHAPE_STRING}},
        {{"check", SHAPE_OBJECT, pattern_check}},
        {{"restart", SHAPE_BOOL}},
        {{"wait_ms", SHAPE_COUNT}},
    };
    if (cubby_count(cubby_get(step, "together")) > SCENARIO_MAX_TOGETHER) {
        return cubby_fail(error, CUBBY_INVALID, "together: more than %d turns",
                          SCENARIO_MAX_TOGETHER);
    }
    const char *names[CUBBY_COUNT(kinds) + 2] = {"say"};
    for (size_t i = 0; i < CUBBY_COUNT(kinds); i++) {
        names[i + 1] = kinds[i][0].name;
        if (cubby_get(step, kinds[i][0].name)) {
            return shape_check(step, kinds[i], error);
        }
    }
    return cubby_get(step, "say") ? check_turn(step, error) : check_choice(step, names, 1, error);
}

int scenario_read(const char *path, cubby_value **scenario, cubby_error *error) {
    static const shape_key keys[] = {
        {"version", SHAPE_COUNT},
        {"plugin", SHAPE_STRING},
        {"settings", SHAPE_OBJECT},
        {"context", SHAPE_OBJECT},
        {"faults", LIST, check_fault},
        {"boxes", SHAPE_OBJECT},
        {"steps", LIST | SHAPE_REQUIRED, check_step},
        {NULL},
    };
    CUBBY_AUTO_VALUE cubby_value *document = NULL;
    CUBBY_TRY(file_read_json(path, &document, error));
    CUBBY_TRY(shape_check_version(document, error));
    CUBBY_TRY(shape_check(document, keys, error));
    if (cubby_count(cubby_get(document, "steps")) == 0) {
        return cubby_fail(error, CUBBY_INVALID, "steps: there are none");
    }
    *scenario = CUBBY_MOVE(document);
    return 0;
}
