/* Ollama drops a tool call that it cannot parse, and ends the reply as if nothing were written.
 * Asked for log probabilities, it still lists the call's tokens, in chunks that say nothing. */
#include "tools/model/broken_calls.h"
#include "tools/model/dialect.h"

#include <string.h>

static cubby_value *write_body(const request *asked) {
    cubby_value *body = dialect_chat.write(asked);
    cubby_object_set_take(body, "logprobs", cubby_bool(true));
    return body;
}

static cubby_value *as_call(const cubby_value *function) {
    return CUBBY_OBJECT_OF({"function", cubby_value_ref(function)});
}

/* What cannot be mended goes on as text, so that the plugin can show the model its slip. */
static int give_unparsed(completion *reply, cubby_error *error) {
    CUBBY_TRY(cubby_buffer_check(&reply->unparsed, "the model's tool call", error));
    cubby_text text = cubby_buffer_text(&reply->unparsed);
    if (!strchr(text.data, '{') && !strcasestr(text.data, "call")) {
        return 0; /* Such as the mark that ends reasoning. */
    }
    CUBBY_AUTO_VALUE cubby_value *functions = broken_calls_mend(text);
    return completion_add_delta_take(
        reply,
        functions ? CUBBY_OBJECT_OF({"tool_calls", request_map(functions, as_call)})
                  : CUBBY_OBJECT_OF({"content", cubby_string_text(text)}),
        error);
}

static int read_event(completion *reply, const cubby_value *chunk, cubby_error *error) {
    CUBBY_TRY(completion_add(reply, chunk, error));
    const cubby_value *choice = cubby_at(cubby_get(chunk, "choices"), 0);
    const cubby_value *delta = cubby_get(choice, "delta");
    if (reply->call_count > 0 || cubby_get_text(delta, "content").size > 0 ||
        cubby_get_text(delta, "reasoning").size > 0) {
        cubby_buffer_clear(&reply->unparsed);
        return 0;
    }
    reply->unparsed.max_bytes = CUBBY_MAX_MESSAGE_BYTES;
    const cubby_value *tokens = cubby_get_path(choice, "logprobs.content");
    for (size_t i = 0; i < cubby_count(tokens); i++) {
        cubby_buffer_append_text(&reply->unparsed, cubby_get_text(cubby_at(tokens, i), "token"));
    }
    if (cubby_text_equals(cubby_get_text(choice, "finish_reason"), "stop")) {
        CUBBY_TRY(give_unparsed(reply, error));
        cubby_buffer_clear(&reply->unparsed);
        completion_set_finish(reply, reply->call_count > 0 ? "tool_calls" : NULL);
    }
    return 0;
}

const dialect dialect_ollama = {
    .write = write_body,
    .read_event = read_event,
    .document_member = "choices",
    .read_document = completion_add,
};
