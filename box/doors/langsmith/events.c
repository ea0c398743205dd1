/* Commands over server-sent events: one request streams output, and others write or kill. */
#include "box/doors/langsmith/execute.h"
#include "box/doors/langsmith/routes.h"

#include <cubby/encoding.h>
#include <string.h>

#define HEARTBEAT_MS 15000
#define STDIN_MS 30000 /* The client waits 40 s, */
#define KILL_MS 15000  /* and 20 s. */
#define MAX_STDIN_BYTES ((size_t)4 << 20)
#define MAX_BATCH_BYTES (8 * TRANSCRIPT_CHUNK_BYTES)

typedef struct event_stream {
    api_call *call;
    command_hold *hold;
    uint64_t offsets[2];
    cubby_buffer batch; /* Events that are ready together go out in one write. */
} event_stream;

static void event_add_take(event_stream *stream, const char *type, cubby_value *data) {
    cubby_buffer_printf(&stream->batch, "event: %s\ndata: ", type);
    cubby_json_write(&stream->batch, data, NULL);
    cubby_buffer_append_string(&stream->batch, "\n\n");
    cubby_value_free(data);
}

static int batch_send(event_stream *stream, cubby_error *error) {
    CUBBY_TRY(cubby_buffer_check(&stream->batch, "the command's output", error));
    if (stream->batch.size > 0) {
        CUBBY_TRY(door_write(stream->call->request, cubby_buffer_text(&stream->batch), error));
    }
    cubby_buffer_truncate(&stream->batch, 0);
    return 0;
}

/* Returns whether there was any. */
static bool output_add(event_stream *stream, const process_status *status, process_stream which) {
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(2 * TRANSCRIPT_CHUNK_BYTES);
    transcript_read(stream->hold->output, status, which, &stream->offsets[which], &bytes);
    if (bytes.size == 0) {
        return false;
    }
    cubby_buffer_printf(&stream->batch, "event: %s\ndata: {\"offset\":%llu,\"data\":\"",
                        transcript_stream_name(which),
                        (unsigned long long)(stream->offsets[which] - bytes.size));
    cubby_base64_encode(&stream->batch, cubby_buffer_text(&bytes));
    cubby_buffer_append_string(&stream->batch, "\"}\n\n");
    return true;
}

static bool needs_acknowledging(const event_stream *stream) {
    bool full = false;
    for (process_stream i = 0; i < 2; i++) {
        uint64_t oldest = transcript_oldest(stream->hold->output, i);
        full |= stream->offsets[i] >= oldest + TRANSCRIPT_BYTES;
    }
    return full;
}

/* Adds the reply's last event, if it is time for one. */
static bool ending_add(event_stream *stream, const process_status *status) {
    if (status->end != PROCESS_RUNNING) {
        const char *type;
        cubby_value *ending = execute_ending(status, &type);
        event_add_take(stream, type, ending);
        return true;
    }
    if (needs_acknowledging(stream)) {
        event_add_take(stream, "ack_required",
                       CUBBY_OBJECT_OF({"stdout_offset", cubby_int((int64_t)stream->offsets[0])},
                                       {"stderr_offset", cubby_int((int64_t)stream->offsets[1])}));
        return true;
    }
    return false;
}

static int events_send(event_stream *stream, cubby_error *error) {
    api_call *call = stream->call;
    process *process = stream->hold->process;
    for (;;) {
        process_status status = process_inspect(process);
        bool any = output_add(stream, &status, PROCESS_STDOUT);
        any |= output_add(stream, &status, PROCESS_STDERR);
        bool last = !any && ending_add(stream, &status);
        CUBBY_TRY(batch_send(stream, error));
        if (last) {
            stream->hold->finished = status.end != PROCESS_RUNNING;
            return 0;
        }
        cubby_wait wait = cubby_wait_within(call->wait, HEARTBEAT_MS);
        int result = any ? 0 : process_poll(process, stream->offsets, wait, error);
        if (result == CUBBY_TIMED_OUT) {
            cubby_buffer_append_string(&stream->batch, ":\n\n");
        } else if (result < 0 && cubby_cancel_is_set(call->state->context->draining)) {
            event_add_take(stream, "error",
                           execute_error("ServerShuttingDown", "the service is stopping"));
            return batch_send(stream, error);
        } else if (result < 0) {
            return result;
        }
    }
}

static int stream_take(event_stream stream, cubby_value *started, cubby_error *error) {
    stream.batch = cubby_buffer_init(MAX_BATCH_BYTES);
    event_add_take(&stream, "started", started);
    door_set_header(stream.call->request, "Cache-Control", "no-cache");
    door_set_header(stream.call->request, "X-Accel-Buffering", "no");
    int result = api_reply_stream(stream.call, 200, "text/event-stream", -1, error);
    result = result < 0 ? result : events_send(&stream, error);
    cubby_buffer_clear(&stream.batch);
    return result;
}

int api_stream_start(api_call *call, cubby_error *error) {
    AUTO_HOLD command_hold hold = {.reads = true};
    cubby_value *started = NULL;
    CUBBY_TRY(execute_start(call, call->body, EXEC_EVENTS, &hold, &started, error));
    return stream_take((event_stream){call, &hold}, started, error);
}

int api_stream_resume(api_call *call, cubby_error *error) {
    AUTO_HOLD command_hold hold = {.reads = true};
    CUBBY_AUTO_VALUE cubby_value *started = NULL;
    CUBBY_TRY(execute_attach(call, call->body, &hold, &started, error));
    event_stream stream = {call,
                           &hold,
                           {(uint64_t)cubby_get_int(call->body, "stdout_offset", 0),
                            (uint64_t)cubby_get_int(call->body, "stderr_offset", 0)}};
    process_status status = process_inspect(hold.process);
    for (process_stream i = 0; i < 2; i++) {
        if (status.end == PROCESS_RUNNING && stream.offsets[i] > status.written[i]) {
            return cubby_fail(error, CUBBY_INVALID,
                              "%s_offset is past what the command has written",
                              transcript_stream_name(i));
        }
    }
    /* Until room is short, another reader may still want it all. */
    for (process_stream i = 0; i < 2 && status.end == PROCESS_RUNNING; i++) {
        if (status.written[i] >= transcript_oldest(hold.output, i) + TRANSCRIPT_BYTES / 2) {
            process_acknowledge(hold.process, i, stream.offsets[i]);
        }
    }
    return stream_take(stream, CUBBY_MOVE(started), error);
}

int api_stream_stdin(api_call *call, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer body = cubby_buffer_init(MAX_STDIN_BYTES);
    CUBBY_TRY(door_read_all(call->request, &body, error));
    CUBBY_AUTO_VALUE cubby_value *message =
        CUBBY_OBJECT_OF({"command_id", cubby_string(door_query(call->request, "command_id"))});
    AUTO_HOLD command_hold hold = {0};
    CUBBY_TRY(execute_attach(call, message, &hold, NULL, error));
    cubby_wait wait = cubby_wait_within(call->wait, STDIN_MS);
    int result = body.size ? process_write(hold.process, cubby_buffer_text(&body), wait, error) : 0;
    if (result == CUBBY_TIMED_OUT) {
        cubby_fail(error, result, "the command read only part of its input in %d s",
                   STDIN_MS / 1000);
        return api_fail_as(call, 409, "StdinNotRead", result);
    }
    if (result < 0) {
        return api_fail_as(call, 409, "StdinUnavailable", result);
    }
    if (cubby_text_equals(cubby_text_of(door_query(call->request, "close")), "true")) {
        process_close_stdin(hold.process);
    }
    return api_reply_take(call, 200, cubby_object(), error);
}

int api_stream_kill(api_call *call, cubby_error *error) {
    AUTO_HOLD command_hold hold = {0};
    CUBBY_TRY(execute_attach(call, call->body, &hold, NULL, error));
    process_kill(hold.process);
    int result = process_wait(hold.process, cubby_wait_within(call->wait, KILL_MS), error);
    return result < 0 ? api_fail_as(call, 409, "KillTimeout", result)
                      : api_reply_take(call, 200, cubby_object(), error);
}
