/* Builds and paces the events that the host reads. */
#include "plugin/output.h"

#include "plugin/box/member.h"
#include "plugin/tools/result.h"

#include <cubby/encoding.h>
#include <string.h>

#define DELTA_EVERY_MS 50

/* As JSON. One event holds a text and a payload at most. */
#define MAX_TEXT_BYTES (CUBBY_MAX_EVENT_BYTES * 11 / 16)
#define MAX_PAYLOAD_BYTES (CUBBY_MAX_EVENT_BYTES / 4)
#define PREVIEW_CHARS 16384

/* A relay may escape all that is not ASCII and add spaces, which at most triples those bytes. */
static bool fits(const cubby_value *value, size_t max_bytes) {
    CUBBY_AUTO_BUFFER cubby_buffer json = cubby_buffer_init(max_bytes);
    int status = cubby_json_write(&json, value, NULL);
    size_t size = json.size;
    for (size_t i = 0; i < json.size; i++) {
        size +=
            (unsigned char)json.data[i] >= 0x80 ? 2 : json.data[i] == ',' || json.data[i] == ':';
    }
    return status == 0 && size <= max_bytes;
}

/* As much of one end of a text as an event can hold. */
static cubby_value *fitted_text(cubby_text text, cubby_text (*end)(cubby_text, size_t),
                                size_t max_bytes) {
    for (size_t size = text.size < max_bytes ? text.size : max_bytes;; size -= size / 8) {
        cubby_value *part = cubby_string_text(end(text, size));
        /* No byte grows to more than six. */
        if (size < max_bytes / 6 || fits(part, max_bytes)) {
            return part;
        }
        cubby_value_free(part);
    }
}

static cubby_value *fitted_payload(const cubby_value *payload) {
    if (fits(payload, MAX_PAYLOAD_BYTES)) {
        return cubby_value_ref(payload);
    }
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(payload);
    return result_preview(cubby_as_text(json), PREVIEW_CHARS);
}

/* If the calls are too large, their arguments are left to the tool events. */
static cubby_value *fitted_calls(const cubby_value *calls) {
    if (fits(calls, MAX_PAYLOAD_BYTES)) {
        return cubby_value_ref(calls);
    }
    cubby_value *brief = cubby_array();
    for (size_t i = 0; i < cubby_count(calls); i++) {
        const cubby_value *call = cubby_at(calls, i);
        cubby_value *function =
            CUBBY_OBJECT_OF({"name", cubby_value_ref(cubby_get_path(call, "function.name"))},
                            {"arguments", cubby_string("{}")});
        cubby_array_push_take(brief, CUBBY_OBJECT_OF({"id", cubby_value_ref(cubby_get(call, "id"))},
                                                     {"type", cubby_string("function")},
                                                     {"function", function}));
    }
    return brief;
}

void output_init(struct output *output, struct link *link) {
    const cubby_value *context = link->context;
    *output = (struct output){
        .link = link,
        .streams =
            cubby_as_bool(cubby_get_path(context, "delivery.supports_streaming"), false) &&
            cubby_as_bool(cubby_get_path(context, "runtime.metadata.streaming_supported"), true),
        .text = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES),
        .held = cubby_array(),
    };
    output->marks_interim =
        output->streams &&
        cubby_as_bool(cubby_get_path(context, "runtime.metadata.interim_answers"), false);
}

void output_clear(struct output *output) {
    cubby_buffer_clear(&output->text);
    cubby_value_clear(&output->held);
}

/* `more` has further fields of the chunk, or is NULL. */
static void send_delta(struct output *output, bool final, const cubby_value *calls,
                       const cubby_value *more) {
    if (!output->streams || !link_may_emit(output->link)) {
        return;
    }
    cubby_value *content =
        fitted_text(cubby_buffer_text(&output->text), cubby_text_tail_bytes, MAX_TEXT_BYTES);
    output->sequence++;
    cubby_value *chunk = CUBBY_OBJECT_OF(
        {"role", cubby_string("assistant")}, {"content", content}, {"is_final", cubby_bool(final)},
        {"msg_sequence", cubby_int(output->sequence)},
        {"tool_calls", cubby_count(calls) > 0 ? fitted_calls(calls) : NULL});
    if (more) {
        cubby_object_merge(chunk, more);
    }
    link_emit_take(output->link, "message.delta", CUBBY_OBJECT_OF({"chunk", chunk}), NULL);
    output->changed = false;
    output->not_before_ms = cubby_now_ms() + DELTA_EVERY_MS;
}

static void append_text(struct output *output, cubby_text text) {
    if (!output->streams || text.size == 0) {
        return;
    }
    if (output->turn_start > 0 && output->text.size == output->turn_start) {
        cubby_buffer_append_string(&output->text, "\n\n");
    }
    cubby_buffer_append_text(&output->text, text);
    output->changed = true;
}

int64_t output_due_ms(const struct output *output) {
    return output->changed ? output->not_before_ms : CUBBY_NEVER;
}

void output_flush(struct output *output) {
    if (cubby_now_ms() >= output_due_ms(output)) {
        send_delta(output, false, NULL, NULL);
    }
}

void output_add_text(struct output *output, cubby_text text) {
    append_text(output, text);
    output_flush(output);
}

static void begin_turn(struct output *output) {
    /* What no delta can show any more need not be kept. */
    cubby_text all = cubby_buffer_text(&output->text);
    cubby_buffer_consume(&output->text, all.size - cubby_text_tail_bytes(all, MAX_TEXT_BYTES).size);
    output->turn_start = output->text.size;
    output->not_before_ms = 0;
}

void output_end_turn(struct output *output, const cubby_value *calls) {
    if (output->changed || cubby_count(calls) > 0) {
        send_delta(output, false, calls, NULL);
    }
    begin_turn(output);
}

static cubby_value *call_event(const cubby_value *call) {
    return CUBBY_OBJECT_OF({"tool_call_id", cubby_value_ref(cubby_get(call, "id"))},
                           {"tool_name", cubby_value_ref(cubby_get_path(call, "function.name"))});
}

static void emit_or_hold_take(struct output *output, const char *type, cubby_value *data) {
    if (link_may_emit(output->link)) {
        link_emit_take(output->link, type, data, NULL);
    } else {
        cubby_array_push_take(output->held,
                              CUBBY_OBJECT_OF({"type", cubby_string(type)}, {"data", data}));
    }
}

void output_call_started(struct output *output, const cubby_value *call,
                         const cubby_value *parameters) {
    cubby_value *data = call_event(call);
    cubby_object_set_take(data, "parameters",
                          parameters ? fitted_payload(parameters) : cubby_object());
    emit_or_hold_take(output, "tool.call.started", data);
}

void output_call_completed(struct output *output, const cubby_value *call,
                           const cubby_value *result, const cubby_value *error) {
    cubby_value *data = call_event(call);
    cubby_object_set_take(data, "result", result ? fitted_payload(result) : NULL);
    cubby_object_set_take(data, "error", cubby_value_ref(error));
    emit_or_hold_take(output, "tool.call.completed", data);
}

static void release_held(struct output *output) {
    for (size_t i = 0; i < cubby_count(output->held); i++) {
        const cubby_value *event = cubby_at(output->held, i);
        link_emit_take(output->link, cubby_get_string(event, "type", ""),
                       cubby_value_ref(cubby_get(event, "data")), NULL);
    }
}

static cubby_value *final_head(cubby_text text) {
    return fitted_text(text, cubby_text_head_bytes, MAX_TEXT_BYTES * 7 / 8);
}

bool output_holds(cubby_text text) {
    CUBBY_AUTO_VALUE cubby_value *head = final_head(text);
    return cubby_as_text(head).size == text.size;
}

static cubby_value *final_text(cubby_text text) {
    CUBBY_AUTO_VALUE cubby_value *head = final_head(text);
    CUBBY_AUTO_BUFFER cubby_buffer content = cubby_buffer_init(MAX_TEXT_BYTES);
    cubby_buffer_append_text(&content, cubby_as_text(head));
    if (content.size < text.size) {
        cubby_buffer_append_string(&content, "\n\n[The rest is too long for one message.]");
    }
    return cubby_string_take(&content);
}

static void end_with(struct output *output, cubby_text last) {
    cubby_text shown = cubby_buffer_text(&output->text);
    if (shown.size < last.size ||
        memcmp(shown.data + shown.size - last.size, last.data, last.size) != 0) {
        begin_turn(output);
        append_text(output, last);
    }
}

bool output_interim(struct output *output, cubby_text text, bool waits) {
    if (!output->marks_interim || cubby_text_trim(text).size == 0 ||
        link_check_stop(output->link, NULL) < 0) {
        return false;
    }
    CUBBY_AUTO_VALUE cubby_value *content = final_text(text);
    end_with(output, cubby_as_text(content));
    cubby_value *interim = CUBBY_OBJECT_OF(
        {"bytes", cubby_int((int64_t)cubby_as_text(content).size)}, {"waits", cubby_bool(waits)});
    CUBBY_AUTO_VALUE cubby_value *more = CUBBY_OBJECT_OF({"interim", interim});
    send_delta(output, false, NULL, more);
    begin_turn(output);
    return true;
}

void output_message(struct output *output, cubby_text text, const cubby_value *fields,
                    const cubby_value *file_ids) {
    /* LangBot would post an empty ending as a second message, so what was shown stands for it. */
    cubby_text shown = cubby_buffer_text(&output->text);
    cubby_value *content = final_text(text.size > 0 ? text : shown);
    end_with(output, cubby_as_text(content));
    send_delta(output, true, NULL, NULL);

    bool with_fields = cubby_count(fields) > 0 && fits(fields, MAX_PAYLOAD_BYTES);
    cubby_value *message =
        CUBBY_OBJECT_OF({"role", cubby_string("assistant")}, {"content", content},
                        {"name", member_answer_mark(output->link)},
                        {"provider_specific_fields", with_fields ? cubby_value_ref(fields) : NULL});
    link_emit_take(output->link, "message.completed",
                   CUBBY_OBJECT_OF({"message", message}, {"file_ids", cubby_value_ref(file_ids)}),
                   NULL);
}

void output_completed_take(struct output *output, const char *reason, cubby_value *usage) {
    release_held(output);
    link_emit_take(output->link, "run.completed",
                   CUBBY_OBJECT_OF({"finish_reason", cubby_string(reason)}), usage);
}

void output_failed_take(struct output *output, const char *code, const char *message,
                        bool retryable, cubby_value *usage) {
    release_held(output);
    link_emit_take(output->link, "run.failed",
                   CUBBY_OBJECT_OF({"error", cubby_string(message)}, {"code", cubby_string(code)},
                                   {"retryable", cubby_bool(retryable)}),
                   usage);
}
