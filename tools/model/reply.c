/* Spells a scripted reply out as a provider's chunks. */
#include "tools/model/reply.h"

#include "tools/model/completion.h"
#include "tools/model/shape.h"

static const field call_fields[] = {
    {"name", FIELD_ANY_STRING | FIELD_REQUIRED},
    {"arguments", FIELD_ANY},
    {"id", FIELD_ANY_STRING},
    {"fields", FIELD_OBJECT},
    {0},
};

static const field reply_fields[] = {
    {"text", FIELD_ANY_STRING | FIELD_ARRAY, FIELD_EACH(FIELD_ANY_STRING)},
    {"reasoning", FIELD_ANY_STRING | FIELD_ARRAY, FIELD_EACH(FIELD_ANY_STRING)},
    {"calls", FIELD_ARRAY, FIELD_EACH(FIELD_OBJECT, .fields = call_fields)},
    {"fields", FIELD_OBJECT},
    {"finish", FIELD_ANY_STRING},
    {"usage", FIELD_OBJECT},
    {"chunks", FIELD_ARRAY},
    {"error", FIELD_ANY_STRING},
    {"delay_ms", SHAPE_COUNT},
    {"pause_ms", SHAPE_COUNT},
    {"repeat", FIELD_BOOL | SHAPE_COUNT},
    {"when", FIELD_OBJECT},
    {0},
};

const field reply_field = {NULL, FIELD_ANY_STRING | FIELD_OBJECT | FIELDS_DESCRIBED,
                           .fields = reply_fields};

static void add_delta_take(cubby_value *chunks, cubby_value *delta) {
    cubby_array_push_take(chunks, CUBBY_OBJECT_OF({"delta", delta}));
}

static void add_pieces(cubby_value *chunks, const char *key, const cubby_value *pieces) {
    if (cubby_value_is(pieces, CUBBY_ARRAY)) {
        for (size_t i = 0; i < cubby_count(pieces); i++) {
            add_pieces(chunks, key, cubby_at(pieces, i));
        }
    } else if (pieces) {
        add_delta_take(chunks, CUBBY_OBJECT_OF({key, cubby_value_ref(pieces)}));
    }
}

static cubby_value *spell_call(const cubby_value *call, size_t index) {
    cubby_value *spelled = CUBBY_OBJECT_OF(
        {"index", cubby_int((int64_t)index)}, {"id", cubby_value_ref(cubby_get(call, "id"))},
        {"function",
         CUBBY_OBJECT_OF({"name", cubby_value_ref(cubby_get(call, "name"))},
                         {"arguments", cubby_value_ref(cubby_get(call, "arguments"))})});
    cubby_object_merge(spelled, cubby_get(call, "fields"));
    return spelled;
}

static cubby_value *spell(const cubby_value *reply) {
    const cubby_value *raw = cubby_get(reply, "chunks");
    cubby_value *chunks = raw ? cubby_value_copy(raw) : cubby_array();
    add_pieces(chunks, "reasoning_content", cubby_get(reply, "reasoning"));
    add_pieces(chunks, "content",
               cubby_value_is(reply, CUBBY_OBJECT) ? cubby_get(reply, "text") : reply);
    const cubby_value *calls = cubby_get(reply, "calls");
    for (size_t i = 0; i < cubby_count(calls); i++) {
        cubby_value *call = spell_call(cubby_at(calls, i), i);
        add_delta_take(chunks, CUBBY_OBJECT_OF({"tool_calls", CUBBY_ARRAY_OF(call)}));
    }
    cubby_array_push_take(
        chunks, CUBBY_OBJECT_OF({"delta", cubby_value_ref(cubby_get(reply, "fields"))},
                                {"finish_reason", cubby_value_ref(cubby_get(reply, "finish"))},
                                {"usage", cubby_value_ref(cubby_get(reply, "usage"))}));
    return chunks;
}

static int play_chunk(completion *played, const cubby_value *chunk, cubby_error *error) {
    if (!cubby_value_is(chunk, CUBBY_OBJECT) || cubby_get(chunk, "choices") ||
        cubby_get(chunk, "error")) {
        return completion_add(played, chunk, error);
    }
    CUBBY_AUTO_VALUE cubby_value *whole =
        CUBBY_OBJECT_OF({"choices", CUBBY_ARRAY_OF(cubby_value_ref(chunk))},
                        {"usage", cubby_value_ref(cubby_get(chunk, "usage"))});
    return completion_add(played, whole, error);
}

int reply_play(const cubby_value *reply, const model_call *call, model_sink sink, void *user,
               cubby_error *error) {
    AUTO_COMPLETION completion played = {.sink = sink,
                                         .user = user,
                                         .remove_think =
                                             cubby_get_bool(call->request, "remove_think", false)};
    CUBBY_AUTO_VALUE cubby_value *chunks = spell(reply);
    for (size_t i = 0; i < cubby_count(chunks); i++) {
        int64_t pause_ms = cubby_get_int(reply, i == 0 ? "delay_ms" : "pause_ms", 0);
        if (pause_ms > 0) {
            CUBBY_TRY(cubby_wait_sleep(call->wait, pause_ms, "the model", error));
        }
        CUBBY_TRY(play_chunk(&played, cubby_at(chunks, i), error));
    }
    if (cubby_get(reply, "error")) {
        return cubby_fail(error, CUBBY_REMOTE, "%s", cubby_get_text(reply, "error").data);
    }
    return completion_end(&played, error);
}
