/* What each of a run's events does to the chat, its history and its state. */
#include "tools/host/event_check.h"
#include "tools/host/internal.h"

#include <cubby/log.h>
#include <string.h>

bool turn_is_pipeline(const host_turn *turn) {
    return cubby_as_bool(cubby_get_path(turn->context, "delivery.automatic_reply"), false);
}

static void replace_value(cubby_value **slot, const cubby_value *value) {
    cubby_value_free(*slot);
    *slot = cubby_value_ref(value);
}

/* Only a run's first finished message enters the history. */
static void take_message(host_turn *turn, const cubby_value *message) {
    if (!turn->answered) {
        turn_record_answer(turn, message);
    } else if (turn_is_pipeline(turn)) {
        CUBBY_AUTO_VALUE cubby_value *text = message_text(message);
        turn_say(turn, text);
    }
    turn->answered = true;
}

/* A terminal has shown it, with all else that was streamed. */
static void say_interim(host_turn *turn, const cubby_value *interim) {
    int64_t bytes = cubby_get_int(interim, "bytes", 0);
    if (bytes <= 0 || chat_is_local(turn->chat)) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *all = message_text(turn->last_delta);
    CUBBY_AUTO_VALUE cubby_value *text =
        cubby_string_text(cubby_text_tail_bytes(cubby_as_text(all), (size_t)bytes));
    turn_say(turn, text);
    if (cubby_get_bool(interim, "waits", false)) {
        draft_show_tool(turn, "wait");
    }
}

static int on_delta(host_turn *turn, const cubby_value *data, cubby_error *error) {
    (void)error;
    replace_value(&turn->last_delta, cubby_get(data, "chunk"));
    if (turn_is_pipeline(turn)) {
        draft_show_delta(turn, turn->last_delta);
        say_interim(turn, cubby_get(turn->last_delta, "interim"));
    }
    return 0;
}

static int on_tool(host_turn *turn, const cubby_value *data, cubby_error *error) {
    (void)error;
    if (turn_is_pipeline(turn)) {
        draft_show_tool(turn, cubby_get_string(data, "tool_name", ""));
    }
    return 0;
}

static int on_message(host_turn *turn, const cubby_value *data, cubby_error *error) {
    const cubby_value *file_ids = cubby_get(data, "file_ids");
    if (cubby_count(file_ids) == 0) {
        take_message(turn, cubby_get(data, "message"));
        return 0;
    }
    if (!turn_is_pipeline(turn)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "Agent files must be sent explicitly through the reply API");
    }
    CUBBY_LOCK(&turn->files_lock);
    CUBBY_TRY(turn_check_file_ids(turn, file_ids, error));
    take_message(turn, cubby_get(data, "message"));

    /* A file that cannot be delivered is reported and waits; the run is not to blame. */
    turn_send_files(turn, file_ids, NULL);
    return 0;
}

static int on_state(host_turn *turn, const cubby_value *data, cubby_error *error) {
    if (turn_state_set(turn, data, error) < 0) {
        cubby_log(CUBBY_LOG_WARNING, "state.updated was not stored: %s", error->message);
    }
    return 0;
}

static int on_completed(host_turn *turn, const cubby_value *data, cubby_error *error) {
    (void)error;
    if (cubby_value_is(cubby_get(data, "message"), CUBBY_OBJECT)) {
        take_message(turn, cubby_get(data, "message"));
    }
    cubby_value_free(turn->finish_reason);
    turn->finish_reason = cubby_string(cubby_get_string(data, "finish_reason", "stop"));
    return 0;
}

static int on_failed(host_turn *turn, const cubby_value *data, cubby_error *error) {
    (void)error;
    turn->failure =
        CUBBY_OBJECT_OF({"code", cubby_string(cubby_get_string(data, "code", "runner.error"))},
                        {"message", cubby_value_ref(cubby_get(data, "error"))},
                        {"retryable", cubby_bool(cubby_get_bool(data, "retryable", false))});
    return 1;
}

static const struct {
    const char *type;
    int (*handle)(host_turn *turn, const cubby_value *data, cubby_error *error);
} handlers[] = {
    {"message.delta", on_delta}, {"message.completed", on_message},
    {"state.updated", on_state}, {"run.completed", on_completed},
    {"run.failed", on_failed},   {"tool.call.started", on_tool},
};

int event_handle(host_turn *turn, const cubby_value *event, cubby_error *error) {
    host_observe_take(turn->host, turn, "event", cubby_value_ref(event));
    const char *type = cubby_get_string(event, "type", "");
    const cubby_value *data = cubby_get(event, "data");
    if (!type[0]) {
        return cubby_fail(error, CUBBY_INVALID, "Missing result type");
    }
    if (event_check(type, data, error) < 0) {
        host_observe_take(turn->host, turn, "dropped",
                          CUBBY_OBJECT_OF({"event", cubby_value_ref(event)},
                                          {"reason", cubby_string(error->message)}));
        return 0;
    }
    if (cubby_value_is(cubby_get(event, "usage"), CUBBY_OBJECT)) {
        replace_value(&turn->usage, cubby_get(event, "usage"));
    }
    for (size_t i = 0; i < CUBBY_COUNT(handlers); i++) {
        if (strcmp(type, handlers[i].type) == 0) {
            return handlers[i].handle(turn, data, error);
        }
    }
    return 0;
}

/* A run that only streamed has said its last delta. */
void event_stream_end(host_turn *turn) {
    if (!turn->answered && turn->last_delta && turn_is_pipeline(turn)) {
        CUBBY_AUTO_VALUE cubby_value *text = message_text(turn->last_delta);
        turn_say(turn, text);
    }
}
