/* Anthropic's Messages API, which caches a prompt only up to the blocks that a request marks. */
#include "tools/model/dialect.h"

#include <cubby/encoding.h>
#include <string.h>

/* The API wants a limit. Every current Claude takes the first, and other models the second. */
enum {
    CLAUDE_MAX_TOKENS = 32000,
    OTHER_MAX_TOKENS = 8192,
    CACHED_USER_TURNS = 2, /* Where this request ends, and where the last one did. */
};

static const struct level {
    const char *name, *effort;
    int64_t budget_tokens;
} levels[] = {
    {"enabled", NULL, 8192},    {"minimal", "low", 1024}, {"low", "low", 2048},
    {"medium", "medium", 8192}, {"high", "high", 16384},  {"xhigh", "xhigh", 24576},
    {"max", "max", 28672},
};

static bool is_claude(const char *model_name) {
    return strcasestr(model_name, "claude") != NULL;
}

static bool is_type(const cubby_value *block, const char *type) {
    return cubby_text_equals(cubby_get_text(block, "type"), type);
}

static cubby_value *copy_of(const cubby_value *object, const char *path) {
    const cubby_value *found = cubby_get_path(object, path);
    return cubby_value_type(found) == CUBBY_NULL ? NULL : cubby_value_ref(found);
}

/* NULL for blank text, which the API refuses. */
static cubby_value *text_block(const cubby_value *text) {
    return cubby_text_trim(cubby_as_text(text)).size == 0
               ? NULL
               : CUBBY_OBJECT_OF({"type", cubby_string("text")}, {"text", cubby_value_ref(text)});
}

static cubby_value *image_source(cubby_text url) {
    static const char START[] = "data:", MIDDLE[] = ";base64,";
    const char *middle = cubby_text_starts_with(url, START) ? strstr(url.data, MIDDLE) : NULL;
    if (!middle) {
        return CUBBY_OBJECT_OF({"type", cubby_string("url")}, {"url", cubby_string_text(url)});
    }
    const char *type = url.data + strlen(START);
    return CUBBY_OBJECT_OF(
        {"type", cubby_string("base64")},
        {"media_type", cubby_string_text((cubby_text){type, strcspn(type, ";")})},
        {"data", cubby_string(middle + strlen(MIDDLE))});
}

static cubby_value *write_part(const cubby_value *part) {
    if (is_type(part, "text")) {
        return text_block(cubby_get(part, "text"));
    }
    return CUBBY_OBJECT_OF(
        {"type", cubby_string("image")},
        {"source", image_source(cubby_as_text(cubby_get_path(part, "image_url.url")))});
}

/* NULL if there are none. */
static cubby_value *content_blocks(const cubby_value *message) {
    const cubby_value *content = cubby_get(message, "content");
    cubby_value *text = text_block(content);
    return text ? CUBBY_ARRAY_OF(text) : request_map(content, write_part);
}

static cubby_value *write_step(const cubby_value *step) {
    const cubby_value *call = cubby_get(step, "call"), *kept = cubby_get(step, "kept");
    if (call) {
        cubby_value *input = NULL;
        cubby_json_parse(cubby_as_text(cubby_get_path(call, "function.arguments")), &input, NULL);
        return CUBBY_OBJECT_OF({"type", cubby_string("tool_use")},
                               {"id", request_plain_id(cubby_get(call, "id"))},
                               {"name", copy_of(call, "function.name")}, {"input", input});
    }
    if (cubby_get(step, "text")) {
        return text_block(cubby_get(step, "text"));
    }
    if (!is_type(kept, "thinking")) {
        return cubby_value_ref(kept);
    }
    return CUBBY_OBJECT_OF({"type", cubby_string("thinking")},
                           {"thinking", cubby_string_text(cubby_get_text(kept, "thinking"))},
                           {"signature", cubby_string_text(cubby_get_text(kept, "signature"))});
}

static cubby_value *message_blocks(const cubby_value *message, const char *model_name) {
    if (request_has_role(message, "tool")) {
        return CUBBY_ARRAY_OF(
            CUBBY_OBJECT_OF({"type", cubby_string("tool_result")},
                            {"tool_use_id", request_plain_id(cubby_get(message, "tool_call_id"))},
                            {"content", content_blocks(message)}));
    }
    /* Claude's thinking is signed together with all that came before it. Before a final answer
     * that is the turn's tool calls, which history repeats only in short. */
    if (!request_has_role(message, "assistant") ||
        (is_claude(model_name) && !cubby_get(message, "tool_calls"))) {
        return content_blocks(message);
    }
    CUBBY_AUTO_VALUE cubby_value *steps = request_steps(message, "text", "tool_use");
    /* Other models take their thinking back unsigned, as history keeps it. */
    if (!is_claude(model_name) && !cubby_get_path(message, "fields." COMPLETION_ITEMS) &&
        cubby_get_path(message, "fields.reasoning")) {
        cubby_value *kept = CUBBY_OBJECT_OF({"type", cubby_string("thinking")},
                                            {"thinking", copy_of(message, "fields.reasoning")});
        cubby_array_insert_take(steps, 0, CUBBY_OBJECT_OF({"kept", kept}));
    }
    return request_map(steps, write_step);
}

/* The blocks of the last turn, which is begun if it is another role's. */
static cubby_value *open_turn(cubby_value *turns, const char *role) {
    if (!request_has_role(cubby_at(turns, cubby_count(turns) - 1), role)) {
        cubby_array_push_take(
            turns, CUBBY_OBJECT_OF({"role", cubby_string(role)}, {"content", cubby_array()}));
    }
    return (cubby_value *)cubby_get(cubby_at(turns, cubby_count(turns) - 1), "content");
}

static void mark_for_cache(const cubby_value *blocks) {
    /* Ours to change: each was made for this request. */
    cubby_value *last = (cubby_value *)cubby_at(blocks, cubby_count(blocks) - 1);
    if (last) {
        cubby_object_set_take(last, "cache_control",
                              CUBBY_OBJECT_OF({"type", cubby_string("ephemeral")}));
    }
}

static cubby_value *write_tool(const cubby_value *tool) {
    return CUBBY_OBJECT_OF({"name", copy_of(tool, "name")},
                           {"description", copy_of(tool, "description")},
                           {"input_schema", copy_of(tool, "parameters")});
}

/* Claude takes an effort from 4.6 on, and later refuses a budget. All others take a budget. */
static bool takes_effort(const char *name) {
    static const char *const older[] = {"claude-3", "-4-0", "-4-1", "-4-2025",
                                        "-4@",      "-4-5", "-4.1", "-4.5"};
    for (size_t i = 0; i < CUBBY_COUNT(older); i++) {
        if (strstr(name, older[i])) {
            return false;
        }
    }
    return is_claude(name);
}

static void set_thinking(cubby_value *body, const request *asked) {
    const struct level *level = NULL;
    for (size_t i = 0; i < CUBBY_COUNT(levels); i++) {
        level = strcmp(asked->reasoning, levels[i].name) == 0 ? &levels[i] : level;
    }
    bool adapts = takes_effort(asked->model);
    const char *type = !level ? "disabled" : adapts ? "adaptive" : "enabled";
    cubby_value *thinking = CUBBY_OBJECT_OF({"type", cubby_string(type)});
    if (level && !adapts) {
        cubby_object_set_take(thinking, "budget_tokens", cubby_int(level->budget_tokens));
        cubby_object_set_take(body, "max_tokens", cubby_int(CLAUDE_MAX_TOKENS));
    } else if (level && level->effort) {
        cubby_object_set_take(body, "output_config",
                              CUBBY_OBJECT_OF({"effort", cubby_string(level->effort)}));
    }
    cubby_object_set_take(body, "thinking", thinking);
}

static cubby_value *write_body(const request *asked) {
    CUBBY_AUTO_VALUE cubby_value *system = cubby_array();
    cubby_value *turns = cubby_array();
    for (size_t i = 0; i < cubby_count(asked->messages); i++) {
        const cubby_value *message = cubby_at(asked->messages, i);
        CUBBY_AUTO_VALUE cubby_value *blocks = message_blocks(message, asked->model);
        const char *role = request_has_role(message, "assistant") ? "assistant" : "user";
        for (size_t n = 0; n < cubby_count(blocks); n++) {
            cubby_value *to = request_has_role(message, "system") ? system : open_turn(turns, role);
            if (to) {
                cubby_array_push_take(to, cubby_value_ref(cubby_at(blocks, n)));
            }
        }
    }
    mark_for_cache(system); /* Which covers the tools. */
    for (size_t i = cubby_count(turns), marked = 0; i-- > 0 && marked < CACHED_USER_TURNS;) {
        if (request_has_role(cubby_at(turns, i), "user")) {
            mark_for_cache(cubby_get(cubby_at(turns, i), "content"));
            marked++;
        }
    }
    cubby_value *body = CUBBY_OBJECT_OF(
        {"model", cubby_string(asked->model)}, {"stream", cubby_bool(true)},
        {"max_tokens", cubby_int(is_claude(asked->model) ? CLAUDE_MAX_TOKENS : OTHER_MAX_TOKENS)},
        {"tools", request_map(asked->tools, write_tool)},
        {"system", cubby_count(system) > 0 ? CUBBY_MOVE(system) : NULL}, {"messages", turns});
    if (asked->reasoning) {
        set_thinking(body, asked);
    }
    return body;
}

/* The counts come in two events. Here `input_tokens` leaves out those of the cache. */
static void read_usage(completion *reply, const cubby_value *usage) {
    static const char *const names[] = {"input_tokens", "cache_read_input_tokens",
                                        "cache_creation_input_tokens", "output_tokens",
                                        "output_tokens_details.thinking_tokens"};
    int64_t *counts = reply->counts;
    for (size_t i = 0; i < CUBBY_COUNT(names); i++) {
        int64_t count = completion_count(usage, names[i]);
        counts[i] = count > 0 ? count : counts[i];
    }
    if (cubby_value_is(usage, CUBBY_OBJECT)) {
        completion_set_tokens(reply,
                              (completion_tokens){counts[0] + counts[1] + counts[2], counts[1],
                                                  counts[2], counts[3], counts[4]});
    }
}

static void read_stop(completion *reply, const cubby_value *holder) {
    static const char *const words[][2] = {{"end_turn", "stop"},
                                           {"stop_sequence", "stop"},
                                           {"tool_use", "tool_calls"},
                                           {"max_tokens", "length"},
                                           {"refusal", "content_filter"}};
    const char *reason = cubby_get_string(holder, "stop_reason", "");
    for (size_t i = 0; i < CUBBY_COUNT(words); i++) {
        reason = strcmp(reason, words[i][0]) == 0 ? words[i][1] : reason;
    }
    completion_set_finish(reply, reason);
}

/* Takes a block, whole or as it starts, or a delta of one. */
static int read_block(completion *reply, const cubby_value *block, int64_t index,
                      cubby_error *error) {
    cubby_value *kept = NULL, *function = NULL;
    if (is_type(block, "thinking") || is_type(block, "thinking_delta") ||
        is_type(block, "signature_delta")) {
        kept = CUBBY_OBJECT_OF({"type", cubby_string("thinking")}, {"index", cubby_int(index)},
                               {"thinking", copy_of(block, "thinking")},
                               {"signature", copy_of(block, "signature")});
    } else if (is_type(block, "redacted_thinking") || is_type(block, "text")) {
        kept = CUBBY_OBJECT_OF({"type", copy_of(block, "type")}, {"data", copy_of(block, "data")});
    } else if (is_type(block, "tool_use")) {
        kept = CUBBY_OBJECT_OF({"type", copy_of(block, "type")});
        bool whole = cubby_count(cubby_get(block, "input")) > 0;
        function = CUBBY_OBJECT_OF({"name", copy_of(block, "name")},
                                   {"arguments", whole ? copy_of(block, "input") : NULL});
    } else if (is_type(block, "input_json_delta")) {
        function = CUBBY_OBJECT_OF({"arguments", copy_of(block, "partial_json")});
    }
    cubby_value *calls =
        function
            ? CUBBY_ARRAY_OF(CUBBY_OBJECT_OF({"index", cubby_int(index)},
                                             {"id", copy_of(block, "id")}, {"function", function}))
            : NULL;
    return completion_add_delta_take(
        reply,
        CUBBY_OBJECT_OF({"content", copy_of(block, "text")},
                        {"reasoning", copy_of(block, "thinking")}, {"tool_calls", calls},
                        {COMPLETION_ITEMS, kept ? CUBBY_ARRAY_OF(kept) : NULL}),
        error);
}

static int read_document(completion *reply, const cubby_value *message, cubby_error *error) {
    const cubby_value *blocks = cubby_get(message, "content");
    for (size_t i = 0; i < cubby_count(blocks); i++) {
        CUBBY_TRY(read_block(reply, cubby_at(blocks, i), (int64_t)i, error));
    }
    read_usage(reply, cubby_get(message, "usage"));
    read_stop(reply, message);
    return 0;
}

static int read_event(completion *reply, const cubby_value *event, cubby_error *error) {
    int64_t index = cubby_get_int(event, "index", 0);
    if (is_type(event, "message_start")) {
        read_usage(reply, cubby_get_path(event, "message.usage"));
    } else if (is_type(event, "content_block_start")) {
        return read_block(reply, cubby_get(event, "content_block"), index, error);
    } else if (is_type(event, "content_block_delta")) {
        return read_block(reply, cubby_get(event, "delta"), index, error);
    } else if (is_type(event, "message_delta")) {
        read_usage(reply, cubby_get(event, "usage"));
        read_stop(reply, cubby_get(event, "delta"));
    } else if (is_type(event, "error") || cubby_count(cubby_get(event, "error")) > 0) {
        return completion_fail(reply, event, error);
    }
    return is_type(event, "message_stop");
}

const dialect dialect_messages = {
    .name = "messages",
    .endpoint = "/messages",
    .host = "api.anthropic.com",
    .key_variable = "ANTHROPIC_API_KEY",
    .key_header = "x-api-key: ",
    .header = "anthropic-version: 2023-06-01",
    .write = write_body,
    .read_event = read_event,
    .document_member = "content",
    .read_document = read_document,
};
