/* A plugin that takes its orders from the context, so that tests can drive the SDK from a host.
 * `steps` holds {kind, action, data, count}. What comes of a step is sent as an event. */
#include <cubby/encoding.h>
#include <cubby/plugin.h>

#define MAX_TOGETHER 256

typedef struct order {
    const char *action;
    const cubby_value *data;
    size_t count;
} order;

static int report_take(cubby_run *run, const char *type, cubby_value *data, cubby_error *error) {
    int status = cubby_run_emit(run, type, data, NULL, error);
    cubby_value_free(data);
    return status;
}

/* Starts `count` calls before it reads a reply. */
static int calls_start(cubby_run *run, const order *step, cubby_call **calls, cubby_error *error) {
    for (size_t i = 0; i < step->count && i < MAX_TOGETHER; i++) {
        CUBBY_TRY(
            cubby_call_start(run, step->action, step->data, cubby_run_wait(run), &calls[i], error));
    }
    return 0;
}

/* A reply with `text` is reported by its digest, since it may not fit an event. */
static int reply_report(cubby_run *run, cubby_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    cubby_error failure;
    if (cubby_call_finish(call, cubby_run_wait(run), &reply, &failure) < 0) {
        return report_take(run, "error",
                           CUBBY_OBJECT_OF({"code", cubby_string(cubby_code_name(failure.code))},
                                           {"message", cubby_string(failure.message)}),
                           error);
    }
    if (!cubby_get(reply, "text")) {
        return cubby_run_emit(run, "reply", reply, NULL, error);
    }
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, cubby_get_text(reply, "text"));
    return report_take(run, "reply", CUBBY_OBJECT_OF({"sha256", cubby_string(digest)}), error);
}

static int step_call(cubby_run *run, const order *step, cubby_error *error) {
    cubby_call *calls[MAX_TOGETHER] = {0};
    int status = calls_start(run, step, calls, error);
    for (size_t i = 0; i < MAX_TOGETHER && calls[i]; i++) {
        status = status < 0 ? status : reply_report(run, calls[i], error);
        cubby_call_free(calls[i]);
    }
    return status;
}

/* Gives its calls up once the host has answered `ready`. */
static int step_abandon(cubby_run *run, const order *step, cubby_error *error) {
    cubby_call *calls[MAX_TOGETHER] = {0};
    int status = calls_start(run, step, calls, error)
                     ?: cubby_run_call(run, "ready", NULL, cubby_run_wait(run), NULL, error);
    for (size_t i = 0; i < MAX_TOGETHER; i++) {
        cubby_call_free(calls[i]);
    }
    return status;
}

static int step_stream(cubby_run *run, const order *step, cubby_error *error) {
    CUBBY_AUTO_CALL cubby_call *call = NULL;
    CUBBY_TRY(cubby_call_start(run, step->action, step->data, cubby_run_wait(run), &call, error));
    cubby_value *item = NULL;
    int status;
    while ((status = cubby_call_next(call, cubby_run_wait(run), &item, error)) == 1) {
        CUBBY_TRY(report_take(run, "item", item, error));
    }
    return status;
}

static int step_emit(cubby_run *run, const order *step, cubby_error *error) {
    for (size_t i = 0; i < step->count; i++) {
        CUBBY_TRY(cubby_run_emit(run, step->action, step->data, NULL, error));
    }
    return 0;
}

static const struct {
    const char *kind;
    int (*take)(cubby_run *run, const order *step, cubby_error *error);
} kinds[] = {
    {"call", step_call}, {"abandon", step_abandon}, {"stream", step_stream}, {"emit", step_emit}};

static int obey(cubby_run *run, cubby_error *error) {
    const cubby_value *steps = cubby_get(cubby_run_context(run), "steps");
    for (size_t i = 0; i < cubby_count(steps); i++) {
        const cubby_value *given = cubby_at(steps, i);
        order step = {cubby_get_string(given, "action", ""), cubby_get(given, "data"),
                      (size_t)cubby_get_int(given, "count", 1)};
        for (size_t k = 0; k < CUBBY_COUNT(kinds); k++) {
            if (cubby_text_equals(cubby_get_text(given, "kind"), kinds[k].kind)) {
                CUBBY_TRY(kinds[k].take(run, &step, error));
            }
        }
    }
    return 0;
}

CUBBY_PLUGIN(obey);
