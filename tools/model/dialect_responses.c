/* OpenAI's Responses API. The server is asked to store nothing, so reasoning travels with the
 * conversation, encrypted. */
#include "tools/model/dialect.h"

#include <string.h>

static bool has_type(const cubby_value *item, const char *type) {
    return cubby_text_equals(cubby_get_text(item, "type"), type);
}

/* NULL unless the member holds something. */
static cubby_value *member(const cubby_value *object, const char *path) {
    const cubby_value *found = cubby_get_path(object, path);
    return cubby_as_text(found).size > 0 || cubby_count(found) > 0 ? cubby_value_ref(found) : NULL;
}

static cubby_value *write_part(const cubby_value *part) {
    if (has_type(part, "text")) {
        return CUBBY_OBJECT_OF({"type", cubby_string("input_text")},
                               {"text", member(part, "text")});
    }
    return CUBBY_OBJECT_OF({"type", cubby_string("input_image")},
                           {"image_url", member(part, "image_url.url")},
                           {"detail", cubby_string("auto")});
}

static cubby_value *write_content(const cubby_value *message) {
    const cubby_value *content = cubby_get(message, "content");
    return cubby_count(content) > 0 ? request_map(content, write_part) : cubby_value_ref(content);
}

/* The server knows by the ids which item followed a piece of reasoning. */
static cubby_value *write_step(const cubby_value *step) {
    const cubby_value *call = cubby_get(step, "call");
    if (call) {
        return CUBBY_OBJECT_OF({"type", cubby_string("function_call")},
                               {"id", member(step, "kept.id")},
                               {"call_id", request_plain_id(cubby_get(call, "id"))},
                               {"name", member(call, "function.name")},
                               {"arguments", member(call, "function.arguments")});
    }
    cubby_value *text = member(step, "text");
    if (!text) {
        return member(step, "kept");
    }
    cubby_value *id = member(step, "kept.id");
    cubby_value *content =
        id ? CUBBY_ARRAY_OF(CUBBY_OBJECT_OF({"type", cubby_string("output_text")}, {"text", text},
                                            {"annotations", cubby_array()}))
           : text;
    return CUBBY_OBJECT_OF({"type", cubby_string("message")}, {"role", cubby_string("assistant")},
                           {"id", id}, {"status", id ? cubby_string("completed") : NULL},
                           {"phase", member(step, "kept.phase")}, {"content", content});
}

static void add_items(cubby_value *input, const cubby_value *message) {
    if (request_has_role(message, "assistant")) {
        CUBBY_AUTO_VALUE cubby_value *steps = request_steps(message, "message", "function_call");
        for (size_t i = 0; i < cubby_count(steps); i++) {
            cubby_array_push_take(input, write_step(cubby_at(steps, i)));
        }
    } else if (request_has_role(message, "tool")) {
        cubby_array_push_take(
            input,
            CUBBY_OBJECT_OF({"type", cubby_string("function_call_output")},
                            {"call_id", request_plain_id(cubby_get(message, "tool_call_id"))},
                            {"output", write_content(message)}));
    } else {
        cubby_array_push_take(input, CUBBY_OBJECT_OF({"type", cubby_string("message")},
                                                     {"role", member(message, "role")},
                                                     {"content", write_content(message)}));
    }
}

/* Strict is the default here, and makes every optional parameter a required one. */
static cubby_value *write_tool(const cubby_value *tool) {
    cubby_value *written =
        CUBBY_OBJECT_OF({"type", cubby_string("function")}, {"strict", cubby_bool(false)});
    cubby_object_merge(written, tool);
    return written;
}

static cubby_value *write_body(const request *asked) {
    cubby_value *input = cubby_array();
    for (size_t i = 0; i < cubby_count(asked->messages); i++) {
        add_items(input, cubby_at(asked->messages, i));
    }
    cubby_value *effort = request_effort(asked);
    /* OpenAI sends it unasked. Asking for it is an error with some models that do not reason. */
    bool reasons = effort && !cubby_text_equals(cubby_as_text(effort), "none");
    return CUBBY_OBJECT_OF(
        {"model", cubby_string(asked->model)}, {"stream", cubby_bool(true)},
        {"store", cubby_bool(false)},
        {"reasoning", effort ? CUBBY_OBJECT_OF({"effort", effort}) : NULL},
        {"include", reasons ? CUBBY_ARRAY_OF(cubby_string("reasoning.encrypted_content")) : NULL},
        {"tools", request_map(asked->tools, write_tool)}, {"input", input});
}

static int add_text(completion *reply, cubby_text text, cubby_error *error) {
    bool follows_another = reply->has_text && !reply->streamed_text && text.size > 0;
    if (follows_another) {
        CUBBY_TRY(completion_add_delta_take(
            reply, CUBBY_OBJECT_OF({"content", cubby_string("\n\n")}), error));
    }
    reply->streamed_text |= text.size > 0;
    reply->has_text |= text.size > 0;
    return completion_add_delta_take(reply, CUBBY_OBJECT_OF({"content", cubby_string_text(text)}),
                                     error);
}

static int add_reasoning(completion *reply, cubby_text text, cubby_error *error) {
    reply->streamed_reasoning |= text.size > 0;
    return completion_add_delta_take(reply, CUBBY_OBJECT_OF({"reasoning", cubby_string_text(text)}),
                                     error);
}

static int add_parts(completion *reply, const cubby_value *parts,
                     int (*add)(completion *, cubby_text, cubby_error *), cubby_error *error) {
    for (size_t i = 0; i < cubby_count(parts); i++) {
        const cubby_value *part = cubby_at(parts, i);
        CUBBY_TRY(add(reply, cubby_get_text(part, has_type(part, "refusal") ? "refusal" : "text"),
                      error));
    }
    return 0;
}

static int keep_take(completion *reply, cubby_value *kept, cubby_value *call, cubby_error *error) {
    return completion_add_delta_take(
        reply,
        CUBBY_OBJECT_OF({COMPLETION_ITEMS, CUBBY_ARRAY_OF(kept)},
                        {"tool_calls", call ? CUBBY_ARRAY_OF(call) : NULL}),
        error);
}

static int read_reasoning(completion *reply, const cubby_value *item, cubby_error *error) {
    const cubby_value *summary = cubby_get(item, "summary"), *content = cubby_get(item, "content");
    if (!reply->streamed_reasoning) {
        CUBBY_TRY(
            add_parts(reply, cubby_count(summary) > 0 ? summary : content, add_reasoning, error));
    }
    reply->streamed_reasoning = false;
    if (cubby_get_text(item, "encrypted_content").size == 0 && cubby_count(content) == 0) {
        /* Its id alone would name something that was never stored, and the ids of the items that
         * follow it would ask for it. */
        reply->lost_reasoning = true;
        return 0;
    }
    return keep_take(reply,
                     CUBBY_OBJECT_OF({"type", cubby_string("reasoning")},
                                     {"id", member(item, "id")},
                                     {"summary", cubby_count(summary) ? cubby_value_ref(summary)
                                                                      : cubby_array()},
                                     {"content", member(item, "content")},
                                     {"encrypted_content", member(item, "encrypted_content")}),
                     NULL, error);
}

/* A call is taken whole, from its finished item: servers differ in how they number its pieces. */
static int read_item(completion *reply, const cubby_value *item, cubby_error *error) {
    cubby_value *call = NULL;
    if (has_type(item, "reasoning")) {
        return read_reasoning(reply, item, error);
    }
    if (has_type(item, "function_call")) {
        call = CUBBY_OBJECT_OF(
            {"index", cubby_int((int64_t)reply->call_count)}, {"id", member(item, "call_id")},
            {"function", CUBBY_OBJECT_OF({"name", member(item, "name")},
                                         {"arguments", member(item, "arguments")})});
    } else if (has_type(item, "message")) {
        if (!reply->streamed_text) {
            CUBBY_TRY(add_parts(reply, cubby_get(item, "content"), add_text, error));
        }
        reply->streamed_text = false;
    } else {
        return 0;
    }
    return keep_take(reply,
                     CUBBY_OBJECT_OF({"type", member(item, "type")},
                                     {"id", reply->lost_reasoning ? NULL : member(item, "id")},
                                     {"phase", member(item, "phase")}),
                     call, error);
}

static int read_document(completion *reply, const cubby_value *whole, cubby_error *error) {
    const cubby_value *output = reply->has_items ? NULL : cubby_get(whole, "output");
    for (size_t i = 0; i < cubby_count(output); i++) {
        CUBBY_TRY(read_item(reply, cubby_at(output, i), error));
    }
    const cubby_value *usage = cubby_get(whole, "usage");
    if (cubby_value_is(usage, CUBBY_OBJECT)) {
        completion_set_tokens(
            reply,
            (completion_tokens){completion_count(usage, "input_tokens"),
                                completion_count(usage, "input_tokens_details.cached_tokens"),
                                completion_count(usage, "input_tokens_details.cache_write_tokens"),
                                completion_count(usage, "output_tokens"),
                                completion_count(usage, "output_tokens_details.reasoning_tokens")});
    }
    const char *status = cubby_get_string(whole, "status", "completed");
    const char *reason = cubby_as_string(cubby_get_path(whole, "incomplete_details.reason"), "");
    if (strcmp(status, "completed") != 0) {
        completion_set_finish(reply, strcmp(reason, "max_output_tokens") == 0 ? "length"
                                     : strcmp(reason, "content_filter") == 0  ? reason
                                                                              : "incomplete");
    }
    return 0;
}

static int read_event(completion *reply, const cubby_value *event, cubby_error *error) {
    const cubby_value *whole = cubby_get(event, "response");
    if (has_type(event, "response.output_text.delta") ||
        has_type(event, "response.refusal.delta")) {
        return add_text(reply, cubby_get_text(event, "delta"), error);
    }
    if (has_type(event, "response.reasoning_summary_text.delta") ||
        has_type(event, "response.reasoning_text.delta")) {
        return add_reasoning(reply, cubby_get_text(event, "delta"), error);
    }
    if (has_type(event, "response.reasoning_summary_part.added") && reply->streamed_reasoning) {
        return add_reasoning(reply, cubby_text_of("\n\n"), error);
    }
    if (has_type(event, "response.output_item.done")) {
        reply->has_items = true;
        return read_item(reply, cubby_get(event, "item"), error);
    }
    if (has_type(event, "response.completed") || has_type(event, "response.incomplete")) {
        CUBBY_TRY(read_document(reply, whole, error));
        return 1;
    }
    if (has_type(event, "response.failed")) {
        return completion_fail(reply, whole, error);
    }
    bool failed = has_type(event, "error") || cubby_count(cubby_get(event, "error")) > 0;
    return failed ? completion_fail(reply, event, error) : 0;
}

const dialect dialect_responses = {
    .name = "responses",
    .endpoint = "/responses",
    .host = "api.openai.com",
    .key_variable = "OPENAI_API_KEY",
    .write = write_body,
    .read_event = read_event,
    .document_member = "output",
    .read_document = read_document,
};
