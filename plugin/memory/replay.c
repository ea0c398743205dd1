/* Calls come back as calls, since a small model does what it sees that it did before. */
#include "plugin/memory/replay.h"

#include "plugin/context/attached.h"
#include "plugin/context/fence.h"
#include "plugin/context/message.h"
#include "plugin/memory/condense.h"
#include "plugin/memory/record.h"

#include <inttypes.h>
#include <string.h>

/* What this tool is given, the whole chat has seen. */
#define REPLY_TOOL "event_reply"

static const struct {
    const char *code, *account;
} ENDINGS[] = {
    {"cancelled", "This turn was stopped before it finished. Go on with it only if asked."},
    {"runner.timeout", "This turn ran out of time before it finished."},
    {RECORD_UNFINISHED, "This turn was cut off, or has not finished yet. Its files may not have "
                        "reached the user."},
    {NULL, "This turn failed before it finished."},
};

static const char *account_of(const char *code) {
    size_t i = 0;
    while (ENDINGS[i].code && strcmp(ENDINGS[i].code, code) != 0) {
        i++;
    }
    return ENDINGS[i].account;
}

static bool calls_only(const cubby_value *step, const cubby_value *tools) {
    const cubby_value *calls = cubby_get(cubby_at(step, 0), "tool_calls");
    for (size_t i = 0; i < cubby_count(calls); i++) {
        const cubby_value *name = cubby_get_path(cubby_at(calls, i), "function.name");
        if (!cubby_get_text_key(tools, cubby_as_text(name))) {
            return false;
        }
    }
    return true;
}

static void remark_take(cubby_value *messages, cubby_value *text) {
    cubby_array_push_take(messages, fence_message_take("remark", text));
}

static void add_work(cubby_value *messages, const cubby_value *record,
                     const struct replay *replay) {
    const cubby_value *steps = cubby_get(record, "steps");
    int64_t dropped = cubby_get_int(record, "dropped", 0);
    if (dropped > 0) {
        remark_take(messages, cubby_string_printf("%" PRId64 " tool calls that you made here are "
                                                  "no longer kept.",
                                                  dropped));
    }
    for (size_t i = 0; i < cubby_count(steps); i++) {
        const cubby_value *step = cubby_at(steps, i);
        if (calls_only(step, replay->tools)) {
            list_extend(messages, step);
        } else {
            cubby_array_push_take(messages, fence_message_take("work", condense_to_text(step)));
        }
    }
    if (replay->box_is_new && (cubby_count(steps) > 0 || cubby_get(record, "attached"))) {
        remark_take(messages, cubby_string("Each turn has a new box, so these files are gone."));
    }
}

/* Without the words beside the calls, which an Agent run's chat never saw. */
static void add_replies(cubby_value *messages, const cubby_value *record) {
    const cubby_value *steps = cubby_get(record, "steps");
    CUBBY_AUTO_VALUE cubby_value *reply = CUBBY_OBJECT_OF({REPLY_TOOL, cubby_bool(true)});
    for (size_t i = 0; i < cubby_count(steps); i++) {
        const cubby_value *step = cubby_at(steps, i);
        if (cubby_count(step) > 1 && calls_only(step, reply)) {
            cubby_value *call = message_new_take("assistant", cubby_string(""));
            cubby_object_set_take(call, "tool_calls",
                                  cubby_value_ref(cubby_get(cubby_at(step, 0), "tool_calls")));
            size_t at = cubby_count(messages);
            list_extend(messages, step);
            cubby_array_set_take(messages, at, call);
        }
    }
}

/* `hidden` takes out the attachments' paths and first lines, which were read in the box. */
static cubby_value *user_messages(const cubby_value *entry, const cubby_value *record,
                                  bool hidden) {
    const cubby_value *shown = cubby_get(record, "shown"), *header = cubby_get(record, "header");
    cubby_value *messages = cubby_count(shown) > 0
                                ? cubby_value_copy(shown)
                                : CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(entry, "message")));
    size_t last = cubby_count(messages) - 1;
    cubby_value *message = cubby_value_copy(cubby_at(messages, last));
    cubby_value *parts = cubby_value_copy(cubby_get(message, "content"));
    for (size_t i = 0; i < cubby_count(parts); i++) {
        cubby_text fence = cubby_get_text(cubby_at(parts, i), "fence");
        if (header && cubby_text_equals(fence, "sent")) {
            cubby_array_set_take(parts, i, cubby_value_ref(header));
        } else if (hidden && cubby_text_equals(fence, ATTACHED_FENCE)) {
            cubby_array_set_take(parts, i, part_new_take(cubby_string("[Attached files]")));
        }
    }
    cubby_object_set_take(message, "content", parts);
    cubby_array_set_take(messages, last, message);
    return messages;
}

/* A command such as /notes has a record, but was shown to no model. */
static cubby_value *opening_entry(const cubby_value *entry, const cubby_value *record) {
    cubby_value *made = cubby_value_copy(entry);
    cubby_text ended = cubby_get_text(record, "ended");
    bool shown = cubby_get(record, "shown") != NULL;
    if (shown && !cubby_get(record, "dropped")) {
        cubby_object_set_take(made, "shows_files", cubby_value_ref(cubby_get(entry, "event")));
    }
    cubby_object_set_take(made, "no_model_answered",
                          cubby_bool(ended.size > 0 || !(shown || cubby_get(record, "header"))));
    cubby_object_set_take(made, "model_failed",
                          cubby_bool(cubby_text_equals(ended, "runner.llm_error")));
    return made;
}

static void add_record(cubby_value *history, const cubby_value *entry, const cubby_value *record,
                       const struct replay *replay, bool answered) {
    bool hidden = replay->without_box && cubby_get_bool(record, "boxed", false);
    CUBBY_AUTO_VALUE cubby_value *messages = user_messages(entry, record, hidden);
    if (hidden) {
        add_replies(messages, record);
    } else {
        add_work(messages, record, replay);
    }
    const cubby_value *cursor = cubby_get(entry, "cursor");
    const char *ended = cubby_get_string(record, "ended", NULL);
    if (ended && !(answered && strcmp(ended, RECORD_UNFINISHED) == 0)) {
        remark_take(messages, cubby_string(account_of(ended)));
    }
    for (size_t i = 0; i < cubby_count(messages); i++) {
        cubby_value *made =
            i == 0 ? opening_entry(entry, record)
                   : CUBBY_OBJECT_OF({"work", cubby_bool(true)},
                                     {"cursor", cursor ? cubby_value_ref(cursor) : NULL});
        cubby_object_set_take(made, "message", cubby_value_ref(cubby_at(messages, i)));
        cubby_array_push_take(history, made);
    }
}

cubby_value *replay_history(const cubby_value *history, cubby_value *records,
                            const struct replay *replay) {
    cubby_value *replayed = cubby_array();
    for (size_t i = 0; i < cubby_count(history); i++) {
        const cubby_value *entry = cubby_at(history, i);
        const char *event = cubby_get_string(entry, "event", "");
        const cubby_value *record = *event ? cubby_get(records, event) : NULL;
        if (record && message_is(cubby_get(entry, "message"), "user")) {
            add_record(replayed, entry, record, replay,
                       message_is(cubby_get(cubby_at(history, i + 1), "message"), "assistant"));
            cubby_object_remove(records, event);
        } else {
            cubby_array_push_take(replayed, cubby_value_ref(entry));
        }
    }
    return replayed;
}
