/* Providers' habits end here: what leaves has one final chunk, and a distinct id on every
 * fragment of each tool call. */
#include "tools/model/completion.h"

#include "tools/model/fragments.h"
#include "tools/model/overflow.h"
#include "tools/model/refusal.h"

#include <cubby/encoding.h>
#include <string.h>

static const char *const delta_keys[] = {"role",      "content",           "refusal", "tool_calls",
                                         "reasoning", "reasoning_content", "index",   NULL};
static const char *const call_keys[] = {"index", "id", "type", "function", NULL};

void completion_clear(completion *reply) {
    cubby_value_clear(&reply->finish_reason);
    cubby_value_clear(&reply->usage);
    cubby_value_clear(&reply->fields);
    cubby_buffer_clear(&reply->unparsed);
    cubby_reasoning_filter_clear(&reply->filter);
    while (reply->call_count > 0) {
        cubby_value_clear(&reply->calls[--reply->call_count]);
    }
}

static int malformed(cubby_error *error, const char *what) {
    return cubby_fail(error, CUBBY_INVALID, "the model server's reply is malformed: %s", what);
}

static bool is_absent(const cubby_value *value) {
    return cubby_value_type(value) == CUBBY_NULL;
}

static bool is_empty(const cubby_value *value) {
    cubby_type type = cubby_value_type(value);
    return type == CUBBY_NULL || (type == CUBBY_STRING && cubby_as_text(value).size == 0) ||
           ((type == CUBBY_ARRAY || type == CUBBY_OBJECT) && cubby_count(value) == 0);
}

/* Keeps the members of `from` that are the provider's own. Arrays come an item at a time. */
static void keep_fields(cubby_value *fields, const cubby_value *from, const char *const *known) {
    for (size_t i = 0; i < cubby_count(from); i++) {
        cubby_text key = cubby_key_at(from, i);
        const cubby_value *value = cubby_at(from, i);
        const char *const *name = known;
        while (*name && !cubby_text_equals(key, *name)) {
            name++;
        }
        if (*name || is_empty(value)) {
            continue;
        }
        /* Ours to change: it was copied below, and is not shared until the reply ends. */
        cubby_value *kept = (cubby_value *)cubby_get_text_key(fields, key);
        if (cubby_value_is(kept, CUBBY_ARRAY) && cubby_value_is(value, CUBBY_ARRAY)) {
            for (size_t item = 0; item < cubby_count(value); item++) {
                cubby_array_push_take(kept, cubby_value_ref(cubby_at(value, item)));
            }
        } else {
            cubby_object_set_text_take(fields, key, cubby_value_copy(value));
        }
    }
}

/* The call that a fragment continues, or NULL if it starts one. The index is only a key: it may be
 * missing, huge, or the same for every call. */
static cubby_value *find_call(const completion *reply, const cubby_value *fragment) {
    const cubby_value *index = cubby_get(fragment, "index");
    const cubby_value *id = cubby_get(fragment, "id");
    bool named = !is_empty(cubby_get_path(fragment, "function.name"));
    cubby_value *latest = NULL;
    for (size_t i = reply->call_count; i-- > 0;) {
        cubby_value *call = reply->calls[i];
        if (!is_absent(index) && !cubby_value_equals(index, cubby_get(call, "index"))) {
            continue;
        }
        if (!is_empty(id) && cubby_value_equals(id, cubby_get(call, "given_id"))) {
            return call;
        }
        latest = latest ? latest : call;
    }
    bool another = named && cubby_get(latest, "name") && (!is_empty(id) || is_absent(index));
    if (latest || named || reply->call_count == 0 || !is_empty(id)) {
        return another ? NULL : latest;
    }
    /* Some servers number only a call's later fragments. */
    cubby_value *last = reply->calls[reply->call_count - 1];
    return is_absent(cubby_get(last, "index")) ? last : NULL;
}

static cubby_value *start_call(completion *reply, const cubby_value *fragment) {
    const cubby_value *given = cubby_get(fragment, "id");
    bool usable = *cubby_as_string(given, "") != '\0';
    for (size_t i = 0; i < reply->call_count; i++) {
        usable = usable && !cubby_value_equals(given, cubby_get(reply->calls[i], "id"));
    }
    char digits[33];
    cubby_random_hex(digits, sizeof digits);
    return reply->calls[reply->call_count++] = CUBBY_OBJECT_OF(
               {"index", cubby_value_ref(cubby_get(fragment, "index"))},
               {"given_id", cubby_value_ref(given)},
               {"id", usable ? cubby_value_ref(given) : cubby_string_printf("call_%s", digits)},
               {"fields", cubby_object()});
}

static cubby_value *call_fragment(const cubby_value *call, cubby_value *arguments,
                                  const cubby_value *fields) {
    cubby_value *function = CUBBY_OBJECT_OF(
        {"name", cubby_string_text(cubby_get_text(call, "name"))}, {"arguments", arguments});
    return CUBBY_OBJECT_OF(
        {"id", cubby_value_ref(cubby_get(call, "id"))}, {"type", cubby_string("function")},
        {"function", function},
        {"provider_specific_fields", cubby_count(fields) > 0 ? cubby_value_ref(fields) : NULL});
}

static int add_call(completion *reply, const cubby_value *fragment, cubby_value *fragments,
                    cubby_error *error) {
    if (!cubby_value_is(fragment, CUBBY_OBJECT)) {
        return malformed(error, "a tool call is not an object");
    }
    cubby_value *call = find_call(reply, fragment);
    if (!call && reply->call_count == COMPLETION_MAX_CALLS) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "the model's reply has over %d tool calls",
                          COMPLETION_MAX_CALLS);
    }
    call = call ? call : start_call(reply, fragment);
    if (cubby_value_failed(call)) {
        return cubby_fail_memory(error);
    }
    const cubby_value *name = cubby_get_path(fragment, "function.name");
    if (!is_empty(name)) {
        cubby_object_set_take(call, "name", cubby_value_ref(name));
    }
    keep_fields((cubby_value *)cubby_get(call, "fields"), fragment, call_keys);
    const cubby_value *arguments = cubby_get_path(fragment, "function.arguments");
    bool text = is_absent(arguments) || cubby_value_is(arguments, CUBBY_STRING);
    cubby_array_push_take(fragments,
                          call_fragment(call,
                                        text ? cubby_string_text(cubby_as_text(arguments))
                                             : cubby_json_string(arguments),
                                        NULL));
    return 0;
}

static void close_reasoning(completion *reply, cubby_buffer *shown) {
    if (reply->in_reasoning) {
        cubby_buffer_append_string(shown, "\n</think>\n");
        reply->in_reasoning = false;
    }
}

static void show_filtered(completion *reply, cubby_buffer *shown) {
    cubby_text all = cubby_buffer_text(&reply->filter.answer);
    if (reply->filter.settled && all.size > reply->filter_shown) {
        cubby_buffer_append(shown, all.data + reply->filter_shown, all.size - reply->filter_shown);
        reply->filter_shown = all.size;
    }
}

static void show_text(completion *reply, cubby_text text, cubby_buffer *shown) {
    if (reply->remove_think) {
        int failure = cubby_reasoning_filter_add(&reply->filter, text);
        shown->failure = failure ? failure : shown->failure;
        show_filtered(reply, shown);
    } else if (text.size > 0) {
        close_reasoning(reply, shown);
        cubby_buffer_append_text(shown, text);
    }
}

/* Gives the reasoning as a provider field, and shows it in <think> tags as LangBot does. */
static cubby_value *add_reasoning(completion *reply, const cubby_value *delta,
                                  cubby_buffer *shown) {
    cubby_text text = cubby_get_text(delta, "reasoning_content");
    if (text.size == 0) {
        text = cubby_get_text(delta, "reasoning");
        if (text.size == 0) {
            return NULL;
        }
        cubby_object_set_take(reply->fields, COMPLETION_REASONING_NAME, cubby_string("reasoning"));
    }
    reply->filter.settled = true;
    if (!reply->remove_think) {
        cubby_buffer_append_string(shown, reply->in_reasoning ? "" : "<think>\n");
        cubby_buffer_append_text(shown, text);
        reply->in_reasoning = true;
    }
    return CUBBY_OBJECT_OF({"reasoning_content", cubby_string_text(text)});
}

static int send_chunk(completion *reply, cubby_buffer *shown, const cubby_value *fragments,
                      const cubby_value *fields, bool final, cubby_error *error) {
    CUBBY_TRY(cubby_buffer_check(shown, "the model's reply", error));
    if (shown->size == 0 && cubby_count(fragments) == 0 && !fields) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *item = CUBBY_OBJECT_OF(
        {"chunk",
         CUBBY_OBJECT_OF(
             {"role", cubby_string("assistant")},
             {"content", shown->size > 0 ? cubby_string_take(shown) : cubby_null()},
             {"tool_calls", cubby_value_ref(cubby_count(fragments) > 0 ? fragments : NULL)},
             {"is_final", cubby_bool(final)},
             {"provider_specific_fields", cubby_value_ref(fields)})});
    reply->has_output = true;
    return reply->sink(reply->user, item, error);
}

static int add_delta(completion *reply, const cubby_value *delta, cubby_error *error) {
    const cubby_value *content = cubby_get(delta, "content");
    const cubby_value *calls = cubby_get(delta, "tool_calls");
    if (!is_absent(content) && !cubby_value_is(content, CUBBY_STRING) &&
        !cubby_value_is(content, CUBBY_ARRAY)) {
        return malformed(error, "`content` is not text");
    }
    if (!is_absent(calls) && !cubby_value_is(calls, CUBBY_ARRAY)) {
        return malformed(error, "`tool_calls` is not an array");
    }
    CUBBY_AUTO_BUFFER cubby_buffer shown = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_VALUE cubby_value *reasoning = add_reasoning(reply, delta, &shown);
    show_text(reply, cubby_as_text(content), &shown);
    for (size_t i = 0; i < cubby_count(content); i++) {
        const cubby_value *part = cubby_at(content, i);
        const char *type = cubby_get_string(part, "type", "");
        if (!reply->remove_think || !(strstr(type, "think") || strstr(type, "reasoning"))) {
            show_text(reply, cubby_get_text(part, "text"), &shown);
        }
    }
    show_text(reply, cubby_get_text(delta, "refusal"), &shown);
    CUBBY_AUTO_VALUE cubby_value *fragments = cubby_array();
    for (size_t i = 0; i < cubby_count(calls); i++) {
        CUBBY_TRY(add_call(reply, cubby_at(calls, i), fragments, error));
    }
    keep_fields(reply->fields, delta, delta_keys);
    return send_chunk(reply, &shown, fragments, reasoning, false, error);
}

static void begin(completion *reply) {
    if (!reply->fields) {
        reply->fields = cubby_object();
        reply->filter = cubby_reasoning_filter_init(CUBBY_MAX_MESSAGE_BYTES);
    }
}

int completion_add_delta_take(completion *reply, cubby_value *delta, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *taken = delta;
    begin(reply);
    return add_delta(reply, taken, error);
}

void completion_set_finish(completion *reply, const char *reason) {
    if (reason && *reason) {
        cubby_value_free(reply->finish_reason);
        reply->finish_reason = cubby_string(reason);
    }
}

int64_t completion_count(const cubby_value *usage, const char *path) {
    int64_t count = cubby_as_int(cubby_get_path(usage, path), 0);
    return count > 0 && count <= INT32_MAX ? count : 0;
}

void completion_set_tokens(completion *reply, completion_tokens tokens) {
    cubby_value_free(reply->usage);
    reply->usage =
        CUBBY_OBJECT_OF({"prompt_tokens", cubby_int(tokens.prompt)},
                        {"completion_tokens", cubby_int(tokens.completion)},
                        {"total_tokens", cubby_int(tokens.prompt + tokens.completion)},
                        {"prompt_tokens_details",
                         CUBBY_OBJECT_OF({"cached_tokens", cubby_int(tokens.cached)},
                                         {"cache_write_tokens", cubby_int(tokens.cache_write)})},
                        {"completion_tokens_details",
                         CUBBY_OBJECT_OF({"reasoning_tokens", cubby_int(tokens.reasoning)})});
}

/* DeepSeek and Kimi have names of their own for the cached tokens. */
static void keep_usage(completion *reply, const cubby_value *usage) {
    if (!cubby_value_is(usage, CUBBY_OBJECT)) {
        return;
    }
    cubby_value_free(reply->usage);
    reply->usage = cubby_value_copy(usage);
    int64_t cached = completion_count(usage, "prompt_cache_hit_tokens");
    cached = cached > 0 ? cached : completion_count(usage, "cached_tokens");
    if (cached > 0 && !cubby_get_path(usage, "prompt_tokens_details.cached_tokens")) {
        cubby_object_set_take(reply->usage, "prompt_tokens_details",
                              CUBBY_OBJECT_OF({"cached_tokens", cubby_int(cached)}));
    }
}

int completion_fail(const completion *reply, const cubby_value *holder, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *body = cubby_json_string(holder);
    return refusal_explain(0, cubby_as_text(body), reply->secret, error);
}

int completion_add(completion *reply, const cubby_value *chunk, cubby_error *error) {
    if (!cubby_value_is(chunk, CUBBY_OBJECT)) {
        return malformed(error, "a chunk is not an object");
    }
    if (!is_empty(cubby_get(chunk, "error"))) {
        return completion_fail(reply, chunk, error);
    }
    begin(reply);
    const cubby_value *choices = cubby_get(chunk, "choices");
    if (!is_absent(choices) && !cubby_value_is(choices, CUBBY_ARRAY)) {
        return malformed(error, "`choices` is not an array");
    }
    const cubby_value *choice = cubby_at(choices, 0);
    keep_usage(reply, cubby_get(choice, "usage"));
    keep_usage(reply, cubby_get(chunk, "usage"));
    completion_set_finish(reply, cubby_get_string(choice, "finish_reason", NULL));
    const cubby_value *delta = cubby_get(choice, "delta");
    delta = is_absent(delta) ? cubby_get(choice, "message") : delta;
    if (!is_absent(delta) && !cubby_value_is(delta, CUBBY_OBJECT)) {
        return malformed(error, "`delta` is not an object");
    }
    return add_delta(reply, delta, error);
}

static void finish_fields(const completion *reply, cubby_value *fields) {
    static const char *const streamed[] = {"reasoning_details", COMPLETION_ITEMS};
    for (size_t i = 0; i < CUBBY_COUNT(streamed); i++) {
        const cubby_value *pieces = cubby_get(fields, streamed[i]);
        if (cubby_value_is(pieces, CUBBY_ARRAY)) {
            cubby_object_set_take(fields, streamed[i], fragments_join(pieces));
        }
    }
    if (reply->origin) {
        cubby_object_set_take(fields, COMPLETION_ORIGIN, cubby_string(reply->origin));
    }
}

int completion_end(completion *reply, cubby_error *error) {
    begin(reply);
    const char *reason = cubby_as_string(reply->finish_reason, "");
    if (reply->window > 0 && completion_count(reply->usage, "prompt_tokens") >= reply->window) {
        return overflow_fail(reply->window, "the server dropped the request's start", error);
    }
    if (!reply->has_output && strcmp(reason, "model_context_window_exceeded") == 0) {
        return overflow_fail(0, "no room was left for a reply", error);
    }
    CUBBY_AUTO_BUFFER cubby_buffer shown = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    close_reasoning(reply, &shown);
    cubby_reasoning_filter_end(&reply->filter, strcmp(reason, "length") == 0);
    show_filtered(reply, &shown);

    /* Provider fields overwrite each other on their way to the plugin, so they go once, whole. */
    CUBBY_AUTO_VALUE cubby_value *fragments = cubby_array();
    for (size_t i = 0; i < reply->call_count; i++) {
        cubby_value *own = (cubby_value *)cubby_get(reply->calls[i], "fields");
        if (cubby_count(own) > 0) {
            finish_fields(reply, own);
            cubby_array_push_take(fragments, call_fragment(reply->calls[i], cubby_string(""), own));
        }
    }
    finish_fields(reply, reply->fields);
    cubby_object_set_take(
        reply->fields, "finish_reason",
        cubby_string(
            cubby_as_string(reply->finish_reason, reply->call_count > 0 ? "tool_calls" : "stop")));
    CUBBY_TRY(send_chunk(reply, &shown, fragments, reply->fields, true, error));
    if (!reply->usage) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *item = CUBBY_OBJECT_OF({"usage", cubby_value_ref(reply->usage)});
    return reply->sink(reply->user, item, error);
}
