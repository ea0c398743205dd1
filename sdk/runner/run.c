/* One run: the runner's view of a `run_runner` request. */
#include "sdk/runner/run.h"

#include <cubby/encoding.h>
#include <stdatomic.h>
#include <string.h>

#define EMIT_TIMEOUT_MS 300000 /* As long as LangBot waits for an event. */
#define EMIT_GRACE_MS 5000     /* Past the deadline, for the ending. */
#define MAX_RUN_MS 1e13
#define ENVELOPE_BYTES 256

struct cubby_run {
    rpc_request *request;
    const cubby_value *context;
    const cubby_value *manifest;
    int64_t deadline_ms;
    atomic_bool has_ending;
};

const char *cubby_run_id(const cubby_run *run) {
    return cubby_get_string(run->context, "run_id", "");
}

const cubby_value *cubby_run_context(const cubby_run *run) {
    return run->context;
}

const cubby_value *cubby_run_manifest(const cubby_run *run) {
    return run->manifest;
}

cubby_wait cubby_run_wait(const cubby_run *run) {
    return (cubby_wait){run->deadline_ms, rpc_request_cancel(run->request)};
}

/* LangBot relays an event as Python writes JSON: non-ASCII escaped, a space after , and :. */
static size_t relayed_size(cubby_text json) {
    size_t size = json.size + ENVELOPE_BYTES;
    bool quoted = false;
    for (size_t i = 0; i < json.size; i++) {
        unsigned char byte = (unsigned char)json.data[i];
        if (byte >= 0xC0) {
            size += byte >= 0xF0 ? 8 : byte >= 0xE0 ? 3 : 4;
        } else if (byte == '\\') {
            i++;
        } else if (byte == '"') {
            quoted = !quoted;
        } else {
            size += !quoted && (byte == ',' || byte == ':');
        }
    }
    return size;
}

static int event_check(const cubby_value *event, const char *type, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer json = cubby_buffer_init(CUBBY_MAX_EVENT_BYTES);
    int status = cubby_json_write(&json, event, error);
    if (json.failure == CUBBY_TOO_LARGE ||
        (status == 0 && relayed_size(cubby_buffer_text(&json)) >= CUBBY_MAX_EVENT_BYTES)) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "the event %s is over the limit of %zu bytes",
                          type, CUBBY_MAX_EVENT_BYTES);
    }
    return status;
}

int cubby_run_emit(cubby_run *run, const char *type, const cubby_value *data,
                   const cubby_value *usage, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *event =
        CUBBY_OBJECT_OF({"run_id", cubby_string(cubby_run_id(run))}, {"type", cubby_string(type)},
                        {"data", data ? cubby_value_ref(data) : cubby_object()},
                        {"usage", usage ? cubby_value_ref(usage) : NULL});
    CUBBY_TRY(event_check(event, type, error));

    cubby_wait wait = cubby_run_wait(run);
    wait.deadline_ms = run->deadline_ms == CUBBY_NEVER ? cubby_now_ms() + EMIT_TIMEOUT_MS
                                                       : run->deadline_ms + EMIT_GRACE_MS;
    CUBBY_TRY(rpc_request_send(run->request, event, wait, error));
    if (strcmp(type, "run.completed") == 0 || strcmp(type, "run.failed") == 0) {
        run->has_ending = true;
    }
    return 0;
}

int cubby_run_reply(cubby_run *run, const char *text, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *data =
        CUBBY_OBJECT_OF({"message", CUBBY_OBJECT_OF({"role", cubby_string("assistant")},
                                                    {"content", cubby_string(text)})});
    return cubby_run_emit(run, "message.completed", data, NULL, error);
}

int cubby_call_start(cubby_run *run, const char *action, const cubby_value *data, cubby_wait wait,
                     cubby_call **call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *full = data ? cubby_value_copy(data) : cubby_object();
    if (cubby_value_failed(full)) {
        return cubby_fail_memory(error);
    }
    if (!cubby_value_is(full, CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_INVALID, "the data of %s must be an object", action);
    }
    cubby_object_set_take(full, "run_id", cubby_string(cubby_run_id(run)));
    return rpc_call_start(rpc_request_link(run->request), action, full, NULL, wait, call, error);
}

int cubby_run_call(cubby_run *run, const char *action, const cubby_value *data, cubby_wait wait,
                   cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_CALL cubby_call *call = NULL;
    CUBBY_TRY(cubby_call_start(run, action, data, wait, &call, error));
    return cubby_call_finish(call, wait, reply, error);
}

static int64_t deadline_of(const cubby_value *context) {
    double at_s = cubby_as_float(cubby_get_path(context, "runtime.deadline_at"), 0);
    double left_ms = at_s * 1000 - (double)cubby_epoch_ms();
    if (at_s <= 0 || left_ms > MAX_RUN_MS) {
        return CUBBY_NEVER;
    }
    return cubby_now_ms() + (left_ms > 0 ? (int64_t)left_ms : 0);
}

static int ending_send(cubby_run *run, int status, const char *message, cubby_error *error) {
    if (status >= 0) {
        CUBBY_AUTO_VALUE cubby_value *data =
            CUBBY_OBJECT_OF({"finish_reason", cubby_string("stop")});
        return cubby_run_emit(run, "run.completed", data, NULL, error);
    }
    const char *code = status == CUBBY_TIMED_OUT   ? "runner.timeout"
                       : status == CUBBY_CANCELLED ? "cancelled"
                                                   : "runner.error";
    CUBBY_AUTO_VALUE cubby_value *data =
        CUBBY_OBJECT_OF({"error", cubby_string(message)}, {"code", cubby_string(code)},
                        {"retryable", cubby_bool(status == CUBBY_TIMED_OUT)});
    return cubby_run_emit(run, "run.failed", data, NULL, error);
}

int plugin_run_serve(rpc_request *request, cubby_runner *runner, const cubby_value *manifest,
                     cubby_error *error) {
    const cubby_value *context = cubby_get(rpc_request_data(request), "context");
    cubby_run run = {request, context, manifest, deadline_of(context)};
    if (!*cubby_run_id(&run)) {
        return cubby_fail(error, CUBBY_INVALID, "run_runner needs a 'context' with a 'run_id'");
    }
    rpc_request_stream(request);
    cubby_error failure = {.message = "the plugin failed, and gave no reason"};
    int status = runner(&run, &failure);
    return run.has_ending ? 0 : ending_send(&run, status, failure.message, error);
}
