/* Joins streamed text, provider fields and tool-call fragments. */
#include "plugin/model/answer.h"

#include "plugin/context/message.h"
#include "plugin/model/finish.h"

#include <cubby/encoding.h>
#include <string.h>

/* Ids and names go into every tool event. Some providers hide a signature in the id. */
#define MAX_ID_BYTES 16384
#define MAX_NAME_BYTES 256

static const char FIELDS[] = "provider_specific_fields";
static const char REASONING[] = "reasoning_content";

void answer_init(struct answer *answer, bool remove_think) {
    *answer = (struct answer){.remove_think = remove_think,
                              .filter = cubby_reasoning_filter_init(ANSWER_MAX_BYTES),
                              .text = cubby_buffer_init(ANSWER_MAX_BYTES),
                              .reasoning = cubby_buffer_init(ANSWER_MAX_BYTES),
                              .fields = cubby_object()};
}

void answer_clear(struct answer *answer) {
    cubby_buffer_clear(&answer->text);
    cubby_buffer_clear(&answer->reasoning);
    cubby_reasoning_filter_clear(&answer->filter);
    cubby_value_clear(&answer->fields);
    for (size_t i = 0; i < answer->call_count; i++) {
        struct answer_call *call = &answer->calls[i];
        cubby_value_clear(&call->id);
        cubby_value_clear(&call->given_id);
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

/* The latest, if a server gave several calls this id. */
static struct answer_call *call_with_id(struct answer *answer, const cubby_value *id) {
    for (size_t i = answer->call_count; i-- > 0;) {
        if (cubby_value_equals(answer->calls[i].given_id, id)) {
            return &answer->calls[i];
        }
    }
    return NULL;
}

static cubby_text name_of(const cubby_value *fragment) {
    return cubby_text_head_bytes(cubby_as_text(cubby_get_path(fragment, "function.name")),
                                 MAX_NAME_BYTES);
}

/* Whether `more` is the arguments of another call. LangBot passes on no index to tell by. */
static bool begins_anew(const cubby_buffer *arguments, cubby_text more) {
    cubby_text so_far = cubby_text_trim(cubby_buffer_text(arguments));
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    return cubby_text_starts_with(more, "{") && cubby_text_ends_with(so_far, "}") &&
           !cubby_text_equals(more, so_far.data) && cubby_json_parse(so_far, &parsed, NULL) == 0;
}

/* The call that a fragment goes on with, or NULL if it begins one. */
static struct answer_call *continued_call(struct answer *answer, const cubby_value *fragment,
                                          size_t position) {
    struct answer_call *call = cubby_get_text(fragment, "id").size > 0
                                   ? call_with_id(answer, cubby_get(fragment, "id"))
                                   : answer->last_at[position];
    cubby_text arguments = cubby_as_text(cubby_get_path(fragment, "function.arguments"));
    cubby_text name = name_of(fragment);
    bool renamed = call && call->name && name.size > 0 &&
                   (name.size != cubby_as_text(call->name).size ||
                    memcmp(name.data, cubby_as_text(call->name).data, name.size) != 0);
    return !call || renamed || begins_anew(&call->arguments, arguments) ? NULL : call;
}

static struct answer_call *begin_call(struct answer *answer, const cubby_value *id) {
    size_t size = cubby_as_text(id).size;
    bool usable = size > 0 && size <= MAX_ID_BYTES && !call_with_id(answer, id);
    char digits[33];
    cubby_random_hex(digits, sizeof digits);
    struct answer_call *call = &answer->calls[answer->call_count++];
    *call = (struct answer_call){.id = usable ? cubby_value_ref(id)
                                              : cubby_string_printf("call_%s", digits),
                                 .given_id = cubby_value_ref(id),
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

    if (!call->name && name_of(fragment).size > 0) {
        call->name = cubby_string_text(name_of(fragment));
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

static bool skip(cubby_text *text, cubby_text start) {
    bool there = text->size >= start.size && memcmp(text->data, start.data, start.size) == 0;
    *text = there ? (cubby_text){text->data + start.size, text->size - start.size} : *text;
    return there;
}

/* Hosts copy reasoning from its field into the text, between tags. It is taken out by comparison,
 * since it may itself hold a tag, and since LangBot puts none around a second run of it. */
static cubby_text without_copy(struct answer *answer, cubby_text text, cubby_text reasoning) {
    cubby_text rest = text;
    bool opened = reasoning.size > 0 && skip(&rest, cubby_text_of("<think>\n"));
    if ((opened || (reasoning.size > 0 && answer->copied)) && skip(&rest, reasoning)) {
        answer->in_copy = answer->copied = true;
        text = rest;
    }
    if (answer->in_copy && skip(&text, cubby_text_of("\n</think>"))) {
        skip(&text, cubby_text_of("\n"));
        answer->in_copy = false;
    }
    answer->in_copy &= text.size == 0;
    return text;
}

static void release_filtered(struct answer *answer) {
    cubby_text all = cubby_buffer_text(&answer->filter.answer);
    if (answer->filter.settled && cubby_text_trim(all).size > 0) {
        cubby_buffer_append(&answer->text, all.data + answer->text.size,
                            all.size - answer->text.size);
    }
}

static int add_text(struct answer *answer, cubby_text text, cubby_text reasoning,
                    cubby_error *error) {
    if (answer->remove_think) {
        answer->filter.settled |= reasoning.size > 0;
        cubby_reasoning_filter_add(&answer->filter, without_copy(answer, text, reasoning));
        CUBBY_TRY(cubby_buffer_check(&answer->filter.text, "the model's answer", error));
        CUBBY_TRY(cubby_buffer_check(&answer->filter.answer, "the model's answer", error));
        release_filtered(answer);
    } else {
        cubby_buffer_append_text(&answer->text, text);
    }
    return cubby_buffer_check(&answer->text, "the model's answer", error);
}

static bool has_text(const struct answer *answer) {
    return cubby_text_trim(cubby_buffer_text(&answer->text)).size > 0;
}

static int add(struct answer *answer, const cubby_value *chunk, bool whole, cubby_error *error) {
    const cubby_value *fields = cubby_get(chunk, FIELDS);
    CUBBY_AUTO_VALUE cubby_value *text = content_text(cubby_get(chunk, "content"), "");
    CUBBY_TRY(add_text(answer, cubby_as_text(text), cubby_get_text(fields, REASONING), error));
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
    answer->committed =
        answer->committed || whole || stopped || cubby_count(calls) > 0 || has_text(answer);
    return 0;
}

int answer_add_chunk(struct answer *answer, const cubby_value *chunk, cubby_error *error) {
    return add(answer, chunk, false, error);
}

int answer_add_message(struct answer *answer, const cubby_value *message, cubby_error *error) {
    return add(answer, message, true, error);
}

void answer_end(struct answer *answer) {
    answer->cut = finish_notice(cubby_get_string(answer->fields, "finish_reason", ""));
    if (answer->remove_think) {
        cubby_reasoning_filter_end(&answer->filter, answer->cut || !answer->final);
        release_filtered(answer);
        answer->committed |= has_text(answer);
    }
    /* A call that was cut before its arguments must be refused as broken, not run with none. */
    if (answer->cut && answer->call_count > 0) {
        cubby_buffer *arguments = &answer->calls[answer->call_count - 1].arguments;
        cubby_buffer_append_string(arguments, arguments->size == 0 ? "{" : "");
    }
}

void answer_tell_cut(struct answer *answer) {
    bool goes_on = false;
    for (size_t i = 0; i < answer->call_count; i++) {
        goes_on |= answer->calls[i].name != NULL;
    }
    if (answer->cut && !goes_on) {
        answer->text.max_bytes += strlen("\n\n") + strlen(answer->cut);
        cubby_buffer_printf(&answer->text, "%s%s", has_text(answer) ? "\n\n" : "", answer->cut);
        answer->committed = true;
    }
}

cubby_value *answer_broken_off(const struct answer *answer) {
    return has_text(answer)
               ? cubby_string_printf("%s\n\n%s", answer->text.data, finish_notice("error"))
               : NULL;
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
