/* What every kind of model shares: a whole reply is its stream, gathered. */
#include "tools/model/kind.h"

#include "tools/model/completion.h"

typedef struct gathered_call {
    cubby_value *call;
    cubby_buffer arguments;
} gathered_call;

typedef struct gathering {
    cubby_buffer content;
    cubby_buffer reasoning;
    cubby_value *fields;
    cubby_value *usage;
    gathered_call calls[COMPLETION_MAX_CALLS];
    size_t call_count;
    size_t bytes;
} gathering;

static void gathering_clear(gathering *whole) {
    cubby_buffer_clear(&whole->content);
    cubby_buffer_clear(&whole->reasoning);
    cubby_value_free(whole->fields);
    cubby_value_free(whole->usage);
    for (size_t i = 0; i < whole->call_count; i++) {
        cubby_value_free(whole->calls[i].call);
        cubby_buffer_clear(&whole->calls[i].arguments);
    }
}

static void gather_text(gathering *whole, cubby_buffer *into, cubby_text text) {
    whole->bytes += text.size;
    cubby_buffer_append_text(into, text);
}

/* The parser gives each call a distinct id, and no more calls than there is room for. */
static void gather_call(gathering *whole, const cubby_value *fragment) {
    size_t at = 0;
    while (at < whole->call_count &&
           !cubby_value_equals(cubby_get(whole->calls[at].call, "id"), cubby_get(fragment, "id"))) {
        at++;
    }
    if (at == whole->call_count) {
        whole->calls[whole->call_count++] =
            (gathered_call){cubby_object(), cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES)};
    }
    cubby_object_merge(whole->calls[at].call, fragment);
    gather_text(whole, &whole->calls[at].arguments,
                cubby_as_text(cubby_get_path(fragment, "function.arguments")));
}

static int gather(void *user, const cubby_value *item, cubby_error *error) {
    gathering *whole = user;
    if (cubby_get(item, "usage")) {
        whole->usage = cubby_value_ref(cubby_get(item, "usage"));
    }
    const cubby_value *chunk = cubby_get(item, "chunk");
    const cubby_value *fields = cubby_get(chunk, "provider_specific_fields");
    gather_text(whole, &whole->content, cubby_get_text(chunk, "content"));
    gather_text(whole, &whole->reasoning, cubby_get_text(fields, "reasoning_content"));
    cubby_object_merge(whole->fields, fields);
    const cubby_value *calls = cubby_get(chunk, "tool_calls");
    for (size_t i = 0; i < cubby_count(calls); i++) {
        gather_call(whole, cubby_at(calls, i));
    }
    if (whole->bytes > CUBBY_MAX_MESSAGE_BYTES) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "the model's reply is over 16 MiB");
    }
    return 0;
}

static cubby_value *gathered_message(gathering *whole) {
    cubby_value *calls = whole->call_count > 0 ? cubby_array() : cubby_null();
    for (size_t i = 0; i < whole->call_count; i++) {
        cubby_value *call = cubby_value_copy(whole->calls[i].call);
        cubby_value *function = cubby_value_copy(cubby_get(call, "function"));
        cubby_object_set_take(function, "arguments", cubby_string_take(&whole->calls[i].arguments));
        cubby_object_set_take(call, "function", function);
        cubby_array_push_take(calls, call);
    }
    if (whole->reasoning.size > 0) {
        cubby_object_set_take(whole->fields, "reasoning_content",
                              cubby_string_take(&whole->reasoning));
    }
    return CUBBY_OBJECT_OF({"role", cubby_string("assistant")},
                           {"content", cubby_string_take(&whole->content)}, {"tool_calls", calls},
                           {"provider_specific_fields", CUBBY_MOVE(whole->fields)});
}

int model_stream(model *self, const model_call *call, model_sink sink, void *user,
                 cubby_error *error) {
    if (!cubby_value_is(cubby_get(call->request, "messages"), CUBBY_ARRAY)) {
        return cubby_fail(error, CUBBY_INVALID, "a model call needs `messages`, an array");
    }
    return self->stream(self, call, sink, user, error);
}

int model_invoke(model *self, const model_call *call, cubby_value **reply, cubby_error *error) {
    CUBBY_CLEANUP(gathering_clear)
    gathering whole = {.content = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES),
                       .reasoning = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES),
                       .fields = cubby_object()};
    CUBBY_TRY(model_stream(self, call, gather, &whole, error));
    *reply =
        CUBBY_OBJECT_OF({"message", gathered_message(&whole)}, {"usage", CUBBY_MOVE(whole.usage)});
    return 0;
}

void model_prepare(model *self) {
    if (self->prepare) {
        self->prepare(self);
    }
}

void model_close(model *self) {
    if (self) {
        self->close(self);
    }
}
