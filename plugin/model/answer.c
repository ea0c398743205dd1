/* Joins streamed text, provider fields and tool-call fragments. */
#include "plugin/model/answer.h"

#include "plugin/context/message.h"

#include <cubby/encoding.h>

/* Ids and names go into every tool event. Some providers hide a signature in the id. */
#define MAX_ID_BYTES 16384
#define MAX_NAME_BYTES 256

static const char FIELDS[] = "provider_specific_fields";
static const char REASONING[] = "reasoning_content";

void answer_init(struct answer *answer) {
    *answer = (struct answer){.text = cubby_buffer_init(ANSWER_MAX_BYTES),
                              .reasoning = cubby_buffer_init(ANSWER_MAX_BYTES),
                              .fields = cubby_object()};
}

void answer_clear(struct answer *answer) {
    cubby_buffer_clear(&answer->text);
    cubby_buffer_clear(&answer->reasoning);
    cubby_value_clear(&answer->fields);
    for (size_t i = 0; i < answer->call_count; i++) {
        struct answer_call *call = &answer->calls[i];
        cubby_value_clear(&call->id);
        cubby_value_clear(&call->name);
        cubby_value_clear(&call->fields);
        cubby_buffer_clear(&call->arguments);
    }
}

static void merge_fields(cubby_value *fields, const cubby_value *more) {
    for (size_t i = 0; cubby_value_is(more, CUBBY_OBJECT) && i < cubby_count(more); i++) {
        /* A later chunk's null says nothing, and must not erase a signature. */
        if (cubby_value_type(cubby_at(more, i)) != CUBBY_NULL) {
            cubby_object_set_text_take(fields, cubby_key_at(more, i),
                                       cubby_value_ref(cubby_at(more, i)));
        }
    }
}

static struct answer_call *call_with_id(struct answer *answer, const cubby_value *id) {
    for (size_t i = 0; i < answer->call_count; i++) {
        if (cubby_value_equals(answer->calls[i].id, id)) {
            return &answer->calls[i];
        }
    }
    return NULL;
}

/* The call that a fragment goes on with, or NULL if it begins one. */
static struct answer_call *continued_call(struct answer *answer, const cubby_value *fragment,
                                          size_t position) {
    if (cubby_get_text(fragment, "id").size > 0) {
        return call_with_id(answer, cubby_get(fragment, "id"));
    }
    struct answer_call *call = answer->last_at[position];
    const cubby_value *name = cubby_get_path(fragment, "function.name");
    bool renamed =
        call && call->name && cubby_as_text(name).size > 0 && !cubby_value_equals(name, call->name);
    return renamed ? NULL : call;
}

static struct answer_call *begin_call(struct answer *answer, const cubby_value *id) {
    size_t size = cubby_as_text(id).size;
    bool usable = size > 0 && size <= MAX_ID_BYTES && !call_with_id(answer, id);
    char digits[33];
    cubby_random_hex(digits, sizeof digits);
    struct answer_call *call = &answer->calls[answer->call_count++];
    *call = (struct answer_call){.id = usable ? cubby_value_ref(id)
                                              : cubby_string_printf("call_%s", digits),
                                 .fields = cubby_object(),
                                 .arguments = cubby_buffer_init(ANSWER_MAX_BYTES)};
    return call;
}

static int add_fragment(struct answer *answer, const cubby_value *fragment, size_t position,
                        bool whole, cubby_error *error) {
    struct answer_call *call =
        whole || position >= ANSWER_MAX_CALLS ? NULL : continued_call(answer, fragment, position);
    if (!call && (answer->call_count == ANSWER_MAX_CALLS || position >= ANSWER_MAX_CALLS)) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "the model made more than %d tool calls at once",
                          ANSWER_MAX_CALLS);
    }
    call = call ? call : begin_call(answer, cubby_get(fragment, "id"));
    answer->last_at[position] = call;

    cubby_text name = cubby_as_text(cubby_get_path(fragment, "function.name"));
    if (!call->name && name.size > 0) {
        call->name = cubby_string_text(cubby_text_head_bytes(name, MAX_NAME_BYTES));
    }
    merge_fields(call->fields, cubby_get(fragment, FIELDS));
    cubby_text arguments = cubby_as_text(cubby_get_path(fragment, "function.arguments"));
    answer->argument_bytes += arguments.size;
    if (answer->argument_bytes > ANSWER_MAX_BYTES) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "the model's tool calls are over %zu bytes",
                          ANSWER_MAX_BYTES);
    }
    cubby_buffer_append_text(&call->arguments, arguments);
    return cubby_buffer_check(&call->arguments, "a tool call", error);
}

static int add(struct answer *answer, const cubby_value *chunk, bool whole, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *text = content_text(cubby_get(chunk, "content"), "");
    cubby_buffer_append_text(&answer->text, cubby_as_text(text));
    CUBBY_TRY(cubby_buffer_check(&answer->text, "the model's answer", error));

    const cubby_value *fields = cubby_get(chunk, FIELDS);
    merge_fields(answer->fields, fields);
    cubby_buffer_append_text(&answer->reasoning, cubby_get_text(fields, REASONING));
    CUBBY_TRY(cubby_buffer_check(&answer->reasoning, "the model's reasoning", error));

    const cubby_value *calls = cubby_get(chunk, "tool_calls");
    for (size_t i = 0; i < cubby_count(calls); i++) {
        CUBBY_TRY(add_fragment(answer, cubby_at(calls, i), i, whole, error));
    }
    bool final = cubby_get_bool(chunk, "is_final", false);
    bool stopped = final && cubby_text_equals(cubby_get_text(fields, "finish_reason"), "stop");
    answer->final |= whole || final;
    answer->committed |=
        whole || stopped || cubby_count(calls) > 0 || cubby_text_trim(cubby_as_text(text)).size > 0;
    return 0;
}

int answer_add_chunk(struct answer *answer, const cubby_value *chunk, cubby_error *error) {
    return add(answer, chunk, false, error);
}

int answer_add_message(struct answer *answer, const cubby_value *message, cubby_error *error) {
    return add(answer, message, true, error);
}

static cubby_value *unless_empty(const cubby_value *container) {
    return cubby_count(container) > 0 ? cubby_value_ref(container) : NULL;
}

cubby_value *answer_message(const struct answer *answer) {
    CUBBY_AUTO_VALUE cubby_value *calls = cubby_array();
    for (size_t i = 0; i < answer->call_count; i++) {
        const struct answer_call *call = &answer->calls[i];
        if (call->name) {
            cubby_value *function = CUBBY_OBJECT_OF(
                {"name", cubby_value_ref(call->name)},
                {"arguments", cubby_string_text(cubby_buffer_text(&call->arguments))});
            cubby_array_push_take(calls, CUBBY_OBJECT_OF({"id", cubby_value_ref(call->id)},
                                                         {"type", cubby_string("function")},
                                                         {"function", function},
                                                         {FIELDS, unless_empty(call->fields)}));
        }
    }
    CUBBY_AUTO_VALUE cubby_value *fields = cubby_value_copy(answer->fields);
    if (answer->reasoning.size > 0) {
        cubby_object_set_take(fields, REASONING,
                              cubby_string_text(cubby_buffer_text(&answer->reasoning)));
    }
    return CUBBY_OBJECT_OF({"role", cubby_string("assistant")},
                           {"content", cubby_string_text(cubby_buffer_text(&answer->text))},
                           {"tool_calls", unless_empty(calls)}, {FIELDS, unless_empty(fields)});
}
